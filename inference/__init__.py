"""The driver, shared kernels, diagnostics and storage. Knows no model by name."""
