"""The server's half of a feed."""
