"""The public sets, and the layouts in which graphs are published."""
