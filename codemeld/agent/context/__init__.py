"""What the model gets to see: its instructions, its history, and what keeps them inside its window."""
