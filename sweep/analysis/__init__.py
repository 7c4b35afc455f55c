"""A run's results, written for the programs that will use them."""
