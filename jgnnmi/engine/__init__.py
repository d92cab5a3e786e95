"""The one driver behind `study`, `audit`, `harden`, `train` and `links`. Start at `driver.py`."""
