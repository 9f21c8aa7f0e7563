"""The matrix-normal regression of pibble, orthus and MiCoRe."""
