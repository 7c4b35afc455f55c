"""The same searches and race, on recorded times. No GPU and no Ray."""
