"""A package, so that code-server stops when its tests are over."""
