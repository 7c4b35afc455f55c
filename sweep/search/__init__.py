"""Which solutions to try. A strategy proposes them, and does nothing else."""
