"""Classical machine learning, on tables and text."""
