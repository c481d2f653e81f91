"""The one way from a tool call to its effects. `gate` runs the steps, and the others are those steps."""
