"""What there is to tune: problems, their types, and how the input files want them timed."""
