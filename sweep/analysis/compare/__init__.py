"""This package finds what changed between two runs beyond noise, for `sweep compare`."""
