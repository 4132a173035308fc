"""Runs' worktrees, and the commits that keep their work."""
