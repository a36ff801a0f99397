"""The sending end of the polar codec."""
