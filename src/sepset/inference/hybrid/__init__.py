"""Exact inference with numbers: they become tables over the discrete variables around them."""
