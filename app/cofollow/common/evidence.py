"""How strong a rule is, once its few or repeating customers are allowed for."""

import numpy as np

from cofollow.common.arrays import Array

_Z = 1.959963984540054  # for 95%


def least_confidence(confidence: Array, sample_size: Array) -> Array:
    """The lower end of Wilson's 95% interval. Rules are strongest first by this."""
    spread = _Z**2 / sample_size
    margin = np.sqrt(spread * confidence * (1 - confidence) + spread**2 / 4)
    return np.asarray((confidence + spread / 2 - margin) / (1 + spread))
