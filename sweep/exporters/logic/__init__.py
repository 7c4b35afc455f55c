"""This package writes winners as Tensile's library logic, and checks such files."""
