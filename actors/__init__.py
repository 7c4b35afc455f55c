"""The only code that imports Ray. Not a public interface: use `sweep.run`."""
