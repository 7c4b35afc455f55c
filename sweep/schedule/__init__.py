"""This package decides which worker does what next, and what caused a fault.

It is a pure state machine, without Ray, files or threads.
"""
