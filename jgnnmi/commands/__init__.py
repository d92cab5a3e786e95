"""A file a command, with its config and its function."""
