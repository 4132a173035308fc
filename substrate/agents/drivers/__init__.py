"""A driver for each way that an agent program speaks."""
