"""From the effects of a call to a verdict, and the grants that spare the user a question."""
