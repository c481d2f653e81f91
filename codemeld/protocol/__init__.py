"""What clients and the server say to each other. Types only."""
