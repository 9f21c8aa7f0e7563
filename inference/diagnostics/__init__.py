"""Whether chains have converged, and whether a sampler is calibrated."""
