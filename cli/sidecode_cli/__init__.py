"""The `sidecode` command."""
