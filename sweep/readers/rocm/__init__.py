"""This package reads the files of rocBLAS, hipBLASLt and hipSPARSELt.

These are bench commands, logs, tests and overrides.
"""
