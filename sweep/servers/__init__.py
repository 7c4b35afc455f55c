"""This package runs the Triton kernels of vLLM, SGLang and aiter, and knows their files.

The kernels, and the functions that launch them, are read from the user's installation.
"""
