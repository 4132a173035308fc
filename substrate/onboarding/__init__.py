"""What `init`, `demo` and `doctor` make and look for."""
