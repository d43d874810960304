"""Read --only-pairs as the log is read, with a pair's first account in the place of a user."""

from contextlib import suppress
from dataclasses import replace

from cofollow.common.errors import CofollowError, MissingColumn, Question
from cofollow.data.interactions import Interactions
from cofollow.options.reading import HistoryOptions
from cofollow.reading.inputs import Origin, read_rows
from cofollow.reading.sources.opening import open_source
from cofollow.spark.runtime import Runtime

_AS_IN_THE_LOG = ("encoding", "missing", "id_type", "accept", "work_dir")
_CURE = "--only-pairs needs a header with account_a and account_b, or just two columns of IDs."


def read_given_pairs(runtime: Runtime, origin: Origin, reading: HistoryOptions) -> Interactions:
    shared = {name: reading.values()[name] for name in _AS_IN_THE_LOG}
    options = HistoryOptions(**shared, layout="edges", separate_ids=True)
    try:
        return read_rows(runtime, origin, _with_columns(runtime, origin, options))
    except Question as question:  # its answers would apply to INPUT
        cause = str(question).partition(". Pass ")[0].partition(". Fix ")[0].rstrip(".")
        raise CofollowError(f"{cause}. {_CURE}") from None


def _with_columns(runtime: Runtime, origin: Origin, options: HistoryOptions) -> HistoryOptions:
    with suppress(MissingColumn):
        named = replace(options, user_column="account_a", account_column="account_b")
        open_source(runtime, origin, named)
        return named
    with suppress(MissingColumn):
        numbered = replace(options, user_column=1, account_column=2)
        if len(open_source(runtime, origin, numbered).selection.names) == 2:
            return numbered
    raise CofollowError(_CURE)
