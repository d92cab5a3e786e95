"""Faster forms, for a CPU, of functions that plain JAX defines elsewhere. See `switch`."""
