"""This package runs the usual searches and race on recorded times, without a GPU or Ray."""
