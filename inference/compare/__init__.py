"""Comparing fits by how well they predict held-out samples."""
