"""Scratch folders that pass between machines."""
