"""The one index of the project's files, kept current by the kernel's notifications."""
