"""This package reads text, YAML and tables as people save them. It knows no GEMM format."""
