"""This package holds what every layer shares: problems, workloads, options, trials and errors."""
