"""The checks of each table of settings in actors.toml."""
