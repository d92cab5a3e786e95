"""The search of `harden`: its candidates, its budget, its canary nodes and its tables."""
