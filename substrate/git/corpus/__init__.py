"""The orders on a branch, and writing to a branch that a person uses."""
