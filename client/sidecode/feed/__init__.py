"""The sender's half of a feed."""
