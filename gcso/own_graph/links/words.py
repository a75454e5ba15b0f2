"""Shares in words, where they may be tiny."""

import numpy as np


def percent(share: float) -> str:
    """With two significant digits, as in "43%" and "0.012%"; never rounded to 0% or 100%."""
    if 0.99 < share < 1:
        return "over 99%"
    if 0 < share < 1e-5:
        return "under 0.001%"
    return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"
