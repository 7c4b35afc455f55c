"""This package carries out the use cases: run, plan, verify, compile, replay and doctor."""
