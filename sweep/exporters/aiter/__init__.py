"""This package reads, checks and writes the CSV tables of aiter's tuned GEMMs."""
