"""What a step's contract asks, and whether it was met."""
