"""The cache of compiled models, and the upkeep of the whole cache folder."""
