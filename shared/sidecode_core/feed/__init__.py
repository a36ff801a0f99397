"""What both ends of a feed must agree on. docs/protocol-feed.md specifies it."""
