"""The checks that show a sampler to be right, written once for all models."""
