"""Sweeps on real Ray clusters, whose GPUs are the stand-in ROCm libraries."""
