"""The colour-science package, whose import is slow and has side effects."""

import warnings
from types import ModuleType

import numpy as np


def import_colour() -> ModuleType:
    # The import changes NumPy's print options and the warning filters; both are put back.
    with warnings.catch_warnings(), np.printoptions():
        warnings.simplefilter("ignore")
        import colour
    return colour
