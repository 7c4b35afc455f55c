"""This package reads logs, in which a program's lines about its GEMMs lie among other output."""
