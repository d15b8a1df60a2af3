"""What is remembered of turns and conversations, and what follows from it."""
