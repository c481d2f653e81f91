"""Settings: the YAML layers, and which of a project's entries the user has accepted."""
