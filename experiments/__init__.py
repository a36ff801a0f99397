"""The importance-matching paper's tables and figures. `python -m experiments --help` says more."""
