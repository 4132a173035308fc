"""From a process as it was written to one that is pinned."""
