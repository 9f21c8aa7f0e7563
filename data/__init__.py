"""Readers, alignment, formulas, filtering and log-ratio coordinates."""
