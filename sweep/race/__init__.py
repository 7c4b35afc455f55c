"""Everything that happens beside one device: operands, timing, validation and the race."""
