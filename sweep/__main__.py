"""This module lets `python -m sweep` run the command."""

from sweep.cli import main

main()
