"""The system actors that keep orders moving, and what they follow."""
