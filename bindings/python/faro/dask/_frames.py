"""pandas frames as Arrow tables and back, with every dtype and the index unchanged.

pyarrow's own conversion guesses a type for each partition, and changes some Python objects. Here
the frame's `meta` fixes one schema for all.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from faro import _arguments, _native
from faro._arguments import Rule
from faro._errors import InputError, InvalidError
from faro.dask._codecs import Destinations, codec_for

PARTITION_COLUMN = "partition"


class Layout:
    """The table has the frame's columns, the levels of its index, and then each row's partition."""

    def __init__(
        self, meta: pd.DataFrame, on: Hashable | Iterable[Hashable], partitions: int, rule: Rule
    ) -> None:
        self.partitions = partitions
        self._columns = meta.columns
        self._index_names = list(meta.index.names)
        self._has_multi_index = isinstance(meta.index, pd.MultiIndex)
        self._names = [*meta.columns, *self._index_names]
        self._codecs = [codec_for(series) for series in _series_of(meta)]
        fields = [pa.field(str(i), codec.type) for i, codec in enumerate(self._codecs)]
        self.schema = pa.schema([*fields, pa.field(PARTITION_COLUMN, pa.uint32())])

        keys = self._listed(on)
        self._key_positions = [self._position_of(key) for key in keys]
        self._keys, self._rule = _arguments.keys_and_rule(list(map(str, keys)), rule)

    def _listed(self, on: Hashable | Iterable[Hashable]) -> list[Hashable]:
        """A tuple may be the name of one column."""
        if isinstance(on, str) or (isinstance(on, tuple) and on in self._names):
            return [on]
        return list(on) if isinstance(on, Iterable) else [on]

    def _position_of(self, key: Hashable) -> int:
        if key is None or key not in self._names:
            known = ", ".join(repr(name) for name in self._names if name is not None)
            raise InvalidError(f"there is no column {key!r}; the columns are {known}")
        if list(self._columns).count(key) > 1:
            raise InvalidError(f"there are several columns named {key!r}")
        return self._names.index(key)

    def to_arrow(self, frame: pd.DataFrame) -> list[pa.RecordBatch]:
        if len(frame) == 0:
            return []
        if not frame.columns.equals(self._columns) or frame.index.nlevels != len(self._index_names):
            raise InputError(
                f"a partition has the columns {list(frame.columns)} and the index "
                f"{list(frame.index.names)}, but the frame's meta has {self._names}"
            )
        series = _series_of(frame)
        destinations = Destinations(self._partition_rows(series))
        arrays = []
        for name, codec, values in zip(self._names, self._codecs, series, strict=True):
            try:
                arrays.append(codec.encode(codec.conform(values), destinations))
            except Exception as error:
                raise InputError(f"cannot send the column {name!r}: {error}") from error
        table = pa.Table.from_arrays([*arrays, pa.array(destinations.numbers)], schema=self.schema)
        return list(table.to_batches())

    def _partition_rows(self, series: list[pd.Series]) -> np.ndarray:
        """A key's Arrow type may differ between partitions, since equal values meet in any type."""
        keys = {}
        for position in self._key_positions:
            name = self._names[position]
            try:
                keys[str(name)] = pa.array(series[position], from_pandas=True)
            except (pa.ArrowException, OverflowError) as error:
                raise InputError(f"cannot hash the key {name!r}: {error}") from error
        batches = (batch.__arrow_c_array__() for batch in pa.table(keys).to_batches())
        numbers = b"".join(
            _native.table_partition(schema, array, self._keys, self._rule, self.partitions)
            for schema, array in batches
        )
        return np.frombuffer(numbers, np.uint32)

    def to_pandas(self, table: pa.Table) -> pd.DataFrame:
        arrays = [codec.decode(table.column(i)) for i, codec in enumerate(self._codecs)]
        width = len(self._columns)
        levels = [pd.Index(array, dtype=array.dtype, copy=False) for array in arrays[width:]]
        # Else pandas would turn objects that happen to be strings or dates into its own types.
        columns = {
            i: pd.Series(array, dtype=object, copy=False) if array.dtype == object else array
            for i, array in enumerate(arrays[:width])
        }
        frame = pd.DataFrame(columns, index=pd.RangeIndex(table.num_rows), copy=False)
        frame.columns = self._columns
        index = pd.MultiIndex.from_arrays(levels) if self._has_multi_index else levels[0]
        index.names = self._index_names
        frame.index = index
        return frame


def _series_of(frame: pd.DataFrame) -> list[pd.Series]:
    levels = (frame.index.get_level_values(i) for i in range(frame.index.nlevels))
    columns = [series for _, series in frame.items()]
    return columns + [pd.Series(level, dtype=level.dtype, copy=False) for level in levels]
