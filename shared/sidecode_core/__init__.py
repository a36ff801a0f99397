"""What both ends share: everything that gives the bits on the wire their meaning."""
