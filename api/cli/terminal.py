"""The statuses that commands exit with."""

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130
