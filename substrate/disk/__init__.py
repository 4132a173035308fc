"""A store's folders and files."""
