"""Engines for sequences."""
