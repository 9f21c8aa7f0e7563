"""Running a docstring's example."""

import doctest

import numpy as np
import pandas as pd

import biomezoo as bz


def failures_of(item):
    """What doctest says, which is nothing if the example runs and prints what it shows."""
    test = doctest.DocTestParser().get_doctest(
        item.doc, {"bz": bz, "np": np, "pd": pd}, item.name, None, 0
    )
    said = []
    doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, out=said.append)
    return "".join(said)
