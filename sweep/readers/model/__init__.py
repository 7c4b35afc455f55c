"""This package derives the GEMMs of a language model from its config.json."""
