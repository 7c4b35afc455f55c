"""The use cases: run, plan, verify, compile, replay and doctor."""
