"""A coding agent that lives in your editor."""

__version__ = "0.1.0"
