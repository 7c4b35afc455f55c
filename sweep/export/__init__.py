"""The files that make an application use the winners: written, and read as their consumers do."""
