"""Generated stubs of the protocol."""
