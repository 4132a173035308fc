"""Which orders may run, and which goes first."""
