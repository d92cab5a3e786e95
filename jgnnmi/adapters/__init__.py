"""Users' functions and PyTorch Geometric modules as plain functions. Nothing else knows torch."""
