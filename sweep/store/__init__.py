"""The run folder: its manifest, the journal of trials, and the tables merged from it."""
