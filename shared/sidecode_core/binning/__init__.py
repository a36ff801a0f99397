"""Slepian-Wolf coding of integers with polar codes: the part that both ends share.

docs/protocol-binning.md specifies the bits.
"""
