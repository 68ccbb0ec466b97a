"""The devices that plans run on, and the cache on disk that they share."""
