"""MiCoRe: microbiome covariance regression."""
