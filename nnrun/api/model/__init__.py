"""A Model: loading, editing, saving and caching it."""
