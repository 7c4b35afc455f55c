"""This package presents plans, progress and results as text, JSON and an offline HTML page."""
