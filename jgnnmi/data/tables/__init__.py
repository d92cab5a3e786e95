"""Users' tables. `table.py` is the one reader, of nodes, edges, features, members and outputs."""
