"""This package reads and writes a run folder: its manifest, journal and derived tables."""
