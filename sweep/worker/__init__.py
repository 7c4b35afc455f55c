"""This package does the work on one device: it sets problems up, and checks and times solutions.

That happens in a measuring process, which a bad kernel may take down. A supervisor outlives that
process and replaces it.
"""
