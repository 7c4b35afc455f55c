"""The measuring process, which a bad kernel may take down, and the supervisor that outlives it."""
