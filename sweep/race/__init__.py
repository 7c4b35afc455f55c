"""This package holds the rules and statistics of a race. It touches no device."""
