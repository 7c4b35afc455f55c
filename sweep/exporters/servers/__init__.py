"""This package writes and checks the JSON files of vLLM, SGLang and aiter's Triton GEMMs."""
