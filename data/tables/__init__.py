"""Checked tables of metadata and measurements, and joining them by sample id."""
