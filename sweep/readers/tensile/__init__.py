"""This package reads Tensile's and GEKO's configs, which describe kernels to generate."""
