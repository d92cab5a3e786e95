"""A model that was trained elsewhere: opening it, checking it, and planning its audit."""
