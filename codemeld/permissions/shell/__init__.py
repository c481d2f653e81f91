"""From the text of a shell command to the stages that bash would run."""
