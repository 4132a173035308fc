"""The operations that add work, or move it on."""
