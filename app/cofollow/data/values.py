"""What a row has besides its two IDs, such as a time or an action, and how that is stored."""

from collections.abc import Mapping

import numpy as np

from cofollow.common.arrays import Array

TIME, VALUE, ACTION = "time", "value", "action"
OWNER, NO_OWNER = "owner", -(2**63)  # the key of the user whose row of a basket it is
BASKET = "basket"  # the key of the basket that a user's row is in
SEGMENT = "segment"  # the key of the row's value of --by
ORDER, FRACTION = "order", "fraction"  # a number in two integers, as no float holds a long one
Values = Mapping[str, Array]
PackedValues = dict[str, tuple[Array, int, int]]  # multiples, the lowest value, the unit
_UNITS = (86_400 * 10**6, 10**6, 1000, 1)  # days, seconds, milliseconds and plain numbers
_BATCH_ROWS = 1 << 15  # at a time, which stay in the processor's cache


def pack_values(values: Values) -> PackedValues:
    """Most times are whole seconds or days, which take half the bytes or less."""
    return {name: _packed(column) for name, column in values.items()}


def _packed(column: Array) -> tuple[Array, int, int]:
    if column.dtype != np.int64 or not len(column):
        return column, 0, 0
    lowest = int(column.min())
    span = int(column.max()) - lowest
    for unit in _UNITS if span < 2**62 else ():
        multiples = np.empty(len(column), np.min_scalar_type(span // unit))
        for at in range(0, len(column), _BATCH_ROWS):
            offsets = column[at : at + _BATCH_ROWS] - lowest
            multiples[at : at + _BATCH_ROWS] = whole = offsets // unit
            if (whole * unit != offsets).any():
                break
        else:
            return multiples, lowest, unit
    return column, 0, 0


def unpack_values(packed: PackedValues) -> dict[str, Array]:
    values = {}
    for name, (multiples, lowest, unit) in packed.items():
        values[name] = multiples
        if unit:
            values[name] = np.multiply(multiples, unit, dtype=np.int64, casting="unsafe")
            values[name] += lowest
    return values
