"""Each conditional against the numpyro program."""

import numpy as np
from numpyro.infer.util import log_density


def joint_log_density(program, arguments, values):
    return log_density(program, arguments, {}, values)[0]


def assert_same_up_to_a_constant(conditional, joint, values, tolerance=1e-8):
    """Between any two `values` of a block, both log densities must change by the same amount."""
    ours = np.array([conditional(value) for value in values])
    theirs = np.array([joint(value) for value in values])
    assert np.ptp(theirs) > 1e-3, "these values cannot tell densities apart"
    np.testing.assert_allclose(ours - ours[0], theirs - theirs[0], atol=tolerance)
