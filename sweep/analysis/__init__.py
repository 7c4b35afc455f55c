"""This package computes figures from a run's stored results. It prints nothing."""
