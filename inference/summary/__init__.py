"""From draws to tables: intervals, error probabilities and selection."""
