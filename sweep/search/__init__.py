"""This package chooses which solutions to try. A strategy proposes them, and does nothing else."""
