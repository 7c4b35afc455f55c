"""This package knows the kernels of vLLM, SGLang and aiter, and the files that tune them.

The kernels, and the functions that launch them, are read from the user's installation.
"""
