"""The tables, and their folder on disk."""
