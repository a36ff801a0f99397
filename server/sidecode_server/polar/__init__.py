"""The decoding end of the polar codec."""
