"""Who does what next, and who is to blame. A pure state machine: no Ray, no files, no clock."""
