"""This module says how long the steps around a race take, for both workers and budgets."""

# An H100 needs about 0.1 s to move from one kernel's clock to the next's. A block lasts twice that.
BLOCK_S = 0.2
REST_S = 0.05  # after which an H100 is back at its full clock
LEAST_BLOCK_ROUNDS, MOST_BLOCK_ROUNDS = 4, 8  # of verification; an unclear gain gets the most
USUAL_QUICK_S = 0.25  # for one problem's quick pass
