"""The sending end of the race codec."""
