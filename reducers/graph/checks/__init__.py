"""What the compiler refuses."""
