"""HMC on the log abundances with coefficients and covariance integrated out."""
