"""What the commands report, laid out for people."""
