"""Choosing among models, and checking the one chosen."""
