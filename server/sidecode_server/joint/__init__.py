"""The server's end of a joint quantizer. It needs no torch."""
