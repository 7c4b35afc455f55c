"""This package exports a run's winners, and checks exported files.

A consumer is the program that loads such a file: hipBLASLt, rocBLAS, PyTorch or aiter.
"""
