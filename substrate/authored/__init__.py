"""Reading the configuration and the Python that a user wrote."""
