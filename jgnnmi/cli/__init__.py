"""Flags in, one library call, output."""
