"""The project's files as the user sees them, unsaved buffers included."""
