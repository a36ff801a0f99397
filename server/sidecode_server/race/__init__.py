"""The decoding end of the race codec."""
