"""A few lines in the form of vLLM's. tests/servers/real has the real package as its judge."""

raise ImportError("a server's modules must never be run whole")
