"""The terminal client: a client of `codemeld serve` like any editor."""
