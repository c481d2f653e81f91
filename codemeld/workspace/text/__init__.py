"""Pure functions on text: edits, differences and positions."""
