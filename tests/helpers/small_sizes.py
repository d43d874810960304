"""Shrink every size constant, so that small inputs take the paths of large ones.

As Spark's worker daemon, this module shrinks them in the workers whose environment asks for it.
"""

import os
import sys
from functools import cache
from importlib import import_module

SWITCH = "COFOLLOW_SMALL_SIZES"
SMALL = {
    "_BATCH_LINKS": 7,
    "_KEYS_IN_A_RECORD": 2,
    "BATCH_ROWS": 17,
    "_BATCH_ROWS": 17,
    "_MOST_FOLLOWS_IN_A_STRIPE": 150,
    "_KEY_BYTES": 300,
    "_ROWS_OF_INTEGERS": 11,
    "_ROWS_OF_LISTS": 3,
    "_ROWS_OF_TEXT": 11,
    "_SMALLEST_TASK": 500,
    "_INCREMENTS_FOR_A_TASK": 50,
    "_ENTRIES_FOR_A_TASK": 20,
    "MOST_COLLECTED_BYTES": 400,
    "_PARTS_FOR_A_TASK": 2,
    "MOST_DIRECT_COLUMNS": 12,
    "MOST_CHAINED": 10,
    "WINDOW_CELLS": 4,
    "_SCANNED_CELLS": 3,
    "_PADDING_BYTES": 9,
    "MOST_COUNTED": 9,
    "MOST_OF_A_WORD": 4,
    "RULES_BUDGET": 400,
    "_FETCHED_ROWS": 7,
    "MOST_SOLVED": 5,
    "_TILE_CELLS": 120,
    "_CHEAP_TO_SURVEY": 8,
    "BATCH_CANDIDATES": 100,
    "FEWEST_USERS": 3,
    "LEAF_ROWS": 2,
    "MOST_USERS": 25,
    "BATCH_CELLS": 9,
    "BATCH_ENTRIES": 14,
    "CHUNK_BYTES": 400,
    "FILE_BYTES": 1,
    "MOST_HEAP_ENTRIES": 25,
    "MOST_NAMED": 3,
    "MOST_UNPROBED_ROUNDS": 2,
    "MOST_PAIRED_USERS": 9,
    "ONE_FILE_BYTES": 10,
    "SAMPLED_HASHES": 8,
    "SENT_WITH_SUMMARIES": 0,
    "STRETCH": 2,
    "SUMMARY_BITS": 2,
    "UNPACKED_CELLS": 5,
    "WHOLE_FILE_BYTES": 500,
}
SIZE_WORDS = (
    "BYTES|ROWS|BATCH|CELLS|MOST|RULES_BUDGET|SAMPLE|SENT|TASK|CHEAP|CHUNK|FEWEST_USERS|RECORD"
)
# These are limits, estimates, and sizes of samples or of what is shown.
NOT_PATHS = set(
    """BYTES_PER_ACCOUNT BYTES_PER_FOLLOW BYTES_PER_ID BYTES_PER_VALUE ENTRY_BYTES FIRST_ROWS
    MOST_ACTIONS MOST_LINKS MOST_OUTLIERS _BYTES_FOR_A_CORE _BYTES_PER_LABEL _BYTES_TO_MERGE
    _DICT_ENTRY_BYTES _ENTRY_BYTES _IDLE_WORKER_BYTES _LOG_TAIL_BYTES _MOST_FACTORS
    _MOST_FITTING_WORK _MOST_SPELLINGS _NEGLIGIBLE_BYTES _PROBED_ROWS _RESULT_ROW_BYTES
    _SAMPLED_FLOATS MOST_ROWS _MOST_LINES _MOST_COPIED_BYTES _JOINED_BYTES
    _SAMPLED_BASKET_ROWS _SAMPLED_RECORDS _SAMPLE_BYTES _SAMPLE_LINES _SAMPLE_ROWS _ZIP_BYTES
    MOST_COMPARED_ROWS UNASKED_BYTES _FEWEST_ROWS _SHOWN_ROWS
    _DETAIL_BYTES _MOST_FEATURES _ROWS_AT_ONCE _VISIT_BYTES _EVENT_BYTES
    HOST_BYTES HOST_BYTES_OF_TEXT _MOST_BORROWED _CHEAP_STRIPES _MOST_COPIES MOST_FILES
    _MOST_HELD_OUT_STEPS MOST_SEGMENTS SHEET_ROWS PAGE_ROWS PAGE_BYTES _SPARE_ROWS
    _HELD_FOLLOW_BYTES _MOST_CANDIDATES _MERGED_ENTRY_BYTES MOST_CLASS_PAIRS
    _MOST_DRIVER_BYTES _SORTED_BYTES MOST_MATCHED _COUNTED_ROWS _MOST_RATINGS _MOST_WATCHED_ACTIONS
    _MOST_WORDS _HEAP_FOR_A_CACHED_BYTE MOST_RULES
    MOST_LIKED GATHERED_CELLS _MOST_ACCOUNTS _PACKED_BYTES _MORE_TASKS_IF_WHOLE _HEAD_ROW_BYTES
    """.split()
)


def places():
    """Each module that has one of the constants, its own or imported, with the name."""
    import_module("cofollow.job")
    modules = [module for name, module in sys.modules.items() if name.startswith("cofollow.")]
    return [(module, name) for module in modules for name in SMALL if name in vars(module)]


def in_force(name):
    """A size as the code has it now. Over Connect, none is shrunk."""
    return getattr(_home(name), name)


@cache
def _home(name):
    return next(module for module, own in places() if own == name)


if __name__ == "__main__":
    daemon = import_module("cofollow.launcher.daemon")
    daemon.prefer_installed_pyspark()
    if SWITCH in os.environ:
        for module, name in places():
            setattr(module, name, SMALL[name])
    daemon.main()
