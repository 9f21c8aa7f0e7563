"""Logistic-normal multinomial mediation."""
