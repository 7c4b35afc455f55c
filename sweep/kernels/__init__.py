"""This package holds our own GEMM kernel: its source, its parameters and how it is launched."""
