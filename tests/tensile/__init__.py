"""Tests of the Tensile job. Those in real/ run only under `make test-tensile`."""
