"""Version-control templates, turned into argument lists. Nothing here runs a program."""
