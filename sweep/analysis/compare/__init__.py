"""`sweep compare`: what changed between two runs, beyond the noise between runs."""
