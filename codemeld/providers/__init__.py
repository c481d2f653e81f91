"""Talking to models: one module per wire format, model lists and logins."""
