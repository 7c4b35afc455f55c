"""Who does what next, and who is to blame. A pure state machine: no Ray, files or threads."""
