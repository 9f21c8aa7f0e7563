"""The learned prior of the residual covariance, and what is reported of its posterior."""
