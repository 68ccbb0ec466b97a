"""A plan, as pure data that holds no address."""
