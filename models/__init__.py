"""One folder per model. Importing this package does not import JAX."""
