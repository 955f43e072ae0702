"""How a pandas column of each kind of dtype travels as an Arrow array."""

from __future__ import annotations

import abc
import datetime
import decimal
import functools
import pickle
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.utils import UNKNOWN_CATEGORIES
from pandas.api.extensions import ExtensionArray

Values: TypeAlias = np.ndarray | ExtensionArray

_MOST_ROWS_IN_RUN = 1024


class Destinations:
    """The partition of each of a frame's rows."""

    def __init__(self, numbers: np.ndarray) -> None:
        self.numbers = numbers

    @functools.cached_property
    def runs(self) -> list[np.ndarray]:
        """Ascending row numbers that share a partition, ordered by each run's first row."""
        rows = np.argsort(self.numbers, kind="stable")
        changes = np.flatnonzero(np.diff(self.numbers[rows])) + 1
        cuts = np.union1d(changes, np.arange(_MOST_ROWS_IN_RUN, len(rows), _MOST_ROWS_IN_RUN))
        return sorted(np.split(rows, cuts), key=lambda run: int(run[0]))


class Codec(abc.ABC):
    def __init__(self, dtype: Any, arrow_type: pa.DataType) -> None:
        self.dtype = dtype
        self.type = arrow_type

    def conform(self, series: pd.Series) -> pd.Series:
        """A partition may differ from the meta. That is mended only if no value changes."""
        if series.dtype == self.dtype:
            return series
        problem = f"it is {series.dtype} in a partition, but {self.dtype} in the frame's meta"
        try:
            converted = series.astype(self.dtype)
            is_exact = converted.astype(series.dtype).equals(series)
        except (TypeError, ValueError) as error:
            raise ValueError(problem) from error
        if not is_exact:
            raise ValueError(problem)
        return converted

    @abc.abstractmethod
    def encode(
        self, series: pd.Series, destinations: Destinations
    ) -> pa.Array | pa.ChunkedArray: ...

    @abc.abstractmethod
    def decode(self, column: pa.ChunkedArray) -> Values:
        """The result shares no memory with the column, which would keep all the others alive."""


class _Bits(Codec):
    """Values of a NumPy dtype, as integers of the same size."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._integer = np.dtype(f"i{dtype.itemsize}")
        super().__init__(dtype, pa.from_numpy_dtype(self._integer))

    def encode(self, series: pd.Series, destinations: Destinations) -> pa.Array:
        return pa.array(series.to_numpy().view(self._integer))

    def decode(self, column: pa.ChunkedArray) -> np.ndarray:
        joined = _joined(column)
        return np.frombuffer(joined.buffers()[1] or bytearray(), self.dtype, len(joined))


class _Extension(Codec):
    """A dtype that knows Arrow: strings, nullable numbers, time zones, periods, intervals."""

    def encode(self, series: pd.Series, destinations: Destinations) -> pa.Array | pa.ChunkedArray:
        array = pa.array(series)
        return array if array.type == self.type else array.cast(self.type)

    def decode(self, column: pa.ChunkedArray) -> ExtensionArray:
        return self.dtype.__from_arrow__(_joined(column))


class _KnownCategories(Codec):
    def __init__(self, meta: pd.Series) -> None:
        self._codes = _Bits(meta.cat.codes.dtype)
        super().__init__(meta.dtype, self._codes.type)

    def encode(self, series: pd.Series, destinations: Destinations) -> pa.Array:
        # Unordered dtypes are equal whatever the order of their categories.
        if not series.cat.categories.equals(self.dtype.categories):
            series = series.cat.set_categories(self.dtype.categories)
        return self._codes.encode(series.cat.codes, destinations)

    def decode(self, column: pa.ChunkedArray) -> ExtensionArray:
        return pd.Categorical.from_codes(self._codes.decode(column), dtype=self.dtype)


class _UnknownCategories(Codec):
    """Each partition has categories of its own, and not even their type is known."""

    def __init__(self, dtype: pd.CategoricalDtype) -> None:
        super().__init__(dtype, pa.dictionary(pa.int32(), pa.large_binary(), dtype.ordered))

    def conform(self, series: pd.Series) -> pd.Series:
        return series.astype("category")

    def encode(self, series: pd.Series, destinations: Destinations) -> pa.Array:
        codes = series.cat.codes.to_numpy(np.int32)
        categories = pa.array(map(pickle.dumps, series.cat.categories), pa.large_binary())
        indices = pa.array(codes, mask=codes < 0)
        return pa.DictionaryArray.from_arrays(indices, categories, ordered=self.type.ordered)

    def decode(self, column: pa.ChunkedArray) -> ExtensionArray:
        joined = _joined(column.unify_dictionaries())
        found = pd.Index(map(pickle.loads, joined.dictionary.to_pylist()), tupleize_cols=False)
        # Equal values may have different pickles. The last entry is for the nulls.
        renumbering, categories = found.factorize(sort=not self.type.ordered)
        codes = np.append(renumbering, -1)[joined.indices.fill_null(-1).to_numpy()]
        return pd.Categorical.from_codes(codes, categories, ordered=self.type.ordered)


# pickle is slow with these, which Parquet's decimals and dates become.
_SIMPLER_FORMS: dict[type, tuple[Callable[[Any], object], Callable[[Any], object]]] = {
    decimal.Decimal: (str, decimal.Decimal),
    datetime.date: (datetime.date.toordinal, datetime.date.fromordinal),
}


class _Objects(Codec):
    """Anything else. A run's values are pickled together, and travel in its first row."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype, pa.large_binary())

    def encode(self, series: pd.Series, destinations: Destinations) -> pa.Array:
        values = series.to_numpy(object)
        kinds = set(map(type, values)) - {type(None)}
        kind = kinds.pop() if len(kinds) == 1 and kinds <= _SIMPLER_FORMS.keys() else None
        if kind is not None:
            values = _mapped(_SIMPLER_FORMS[kind][0], values)
        pickles = [pickle.dumps((kind, values[run]), 5) for run in destinations.runs]
        offsets = np.zeros(len(values) + 1, np.int64)
        offsets[[run[0] + 1 for run in destinations.runs]] = list(map(len, pickles))
        buffers = [None, pa.py_buffer(offsets.cumsum()), pa.py_buffer(b"".join(pickles))]
        return pa.Array.from_buffers(self.type, len(values), buffers)

    def decode(self, column: pa.ChunkedArray) -> Values:
        runs = [np.empty(0, object)]
        for chunk in column.chunks:
            offsets = np.frombuffer(chunk.buffers()[1], np.int64, len(chunk) + 1, 8 * chunk.offset)
            for row in np.flatnonzero(np.diff(offsets)):
                kind, values = pickle.loads(chunk[int(row)].as_buffer())
                runs.append(values if kind is None else _mapped(_SIMPLER_FORMS[kind][1], values))
        objects = np.concatenate(runs)
        if isinstance(self.dtype, np.dtype):
            return objects.astype(self.dtype, copy=False)
        return pd.array(objects, dtype=self.dtype)


def _mapped(function: Callable[[Any], object], values: np.ndarray) -> np.ndarray:
    results = [None if value is None else function(value) for value in values.tolist()]
    return np.fromiter(results, object, len(results))


def _joined(column: pa.ChunkedArray) -> pa.Array:
    return pa.concat_arrays(column.chunks) if column.chunks else pa.nulls(0, column.type)


def codec_for(meta: pd.Series) -> Codec:
    dtype = meta.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        is_known = UNKNOWN_CATEGORIES not in dtype.categories
        return _KnownCategories(meta) if is_known else _UnknownCategories(dtype)
    if isinstance(dtype, np.dtype):
        is_plain = dtype.kind in "biufcmM" and dtype.itemsize in (1, 2, 4, 8)
        return _Bits(dtype) if is_plain else _Objects(dtype)
    if hasattr(dtype, "__from_arrow__"):
        return _Extension(dtype, pa.array(meta).type)
    return _Objects(dtype)
