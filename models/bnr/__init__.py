"""Bayesian network regression."""
