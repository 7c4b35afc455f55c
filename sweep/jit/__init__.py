"""This package runs kernels that a Python function launches, such as Triton's.

The function runs once on operands that have no memory, and its launches are recorded. They can
then be compiled on any node, and repeated on a GPU with no Python of the function's in between.
"""
