"""The Agent Client Protocol as a front door."""
