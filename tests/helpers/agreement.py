"""Do two fits describe the same posterior, within Monte Carlo error?"""

import numpy as np

_STANDARD_ERRORS = 5


def assert_tables_agree(first, second, scale=1.0):
    """Rows are matched by name. `second` times `scale` should equal `first`."""
    keys = list(first.select_dtypes(exclude=["number", "bool"]))
    both = first.merge(second, on=keys, suffixes=("", "_other"), validate="1:1")
    assert len(both) == len(first) == len(second) > 0
    relative_error = np.sqrt(1 / both["ess"] + 1 / both["ess_other"])
    limit = _STANDARD_ERRORS * relative_error
    assert limit.max() < 0.6, "too few effective draws to tell posteriors apart"

    shift = (both["mean"] - scale * both["mean_other"]) / both["sd"]
    assert (shift.abs() < limit).all(), both.assign(shift=shift)[shift.abs() >= limit]
    # The width of an interval, unlike an sd, is stable under heavy tails.
    widths = (both["upper"] - both["lower"]) / (both["upper_other"] - both["lower_other"])
    stretch = np.log(widths / scale)
    assert (stretch.abs() < 1.5 * limit).all(), both.assign(stretch=stretch)
