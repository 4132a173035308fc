"""The commands that stay running, and how they stop."""
