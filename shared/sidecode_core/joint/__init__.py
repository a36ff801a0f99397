"""The decoder's half of a joint quantizer, which both ends hold. docs/joint.md has the formats."""
