"""Read Arrow batches that are in the tasks already, such as those of a saved model."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_checks import RawRows
from cofollow.reading.rows.table_columns import table_columns
from cofollow.reading.sources.source import Source
from cofollow.spark.dataset import Dataset


def batch_source(
    batches: Dataset[pa.RecordBatch], schema: pa.Schema, options: HistoryOptions, name: str
) -> Source:
    table = table_columns(schema, options, name)

    def parse(own: Iterable[pa.RecordBatch], _: ReadStats) -> Iterator[RawRows]:
        for batch in filter(len, own):
            yield RawRows({role: batch[one] for role, [one] in table.paths.items()}, name, True)

    described = f"a table: {table.describe()}"
    return Source(
        name, described, table.selection, False, lambda _: (batches, parse), table.id_types, {}
    )
