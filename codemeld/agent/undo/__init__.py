"""A session's file changes, as the commands that take them back need them."""
