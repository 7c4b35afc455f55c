"""A problem's operands: their memory, their random values, and the check of an output."""
