"""This package allocates a problem's operands, fills them at random, and checks outputs."""
