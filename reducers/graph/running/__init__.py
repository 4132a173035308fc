"""The interpreter and its moving parts."""
