"""Damaged input for our own parsers, which must refuse it quickly or take it in their stride."""
