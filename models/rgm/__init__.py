"""The random graphical copula model."""
