"""Orthus, and pibble: orthus without a Gaussian table."""
