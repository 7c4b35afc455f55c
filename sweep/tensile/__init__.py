"""This package runs the user's Tensile or TensileLite, and reads and writes their files."""
