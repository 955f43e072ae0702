"""faro.repartition: what it reads, what it writes, and what it refuses."""

import datetime
import decimal
import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import faro
from jobs import results_on_ranks, script

ROWS = pa.table(
    {
        "id": range(3000),
        "key": [f"key {i % 101}" if i % 13 else None for i in range(3000)],
        "tags": [[i, None, -i][: i % 4] for i in range(3000)],
    }
)


def write_arrow(table, path, open_writer=pa.ipc.new_file, **options):
    with open_writer(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=500)


def as_json_lines(table):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist())


def parts_in(folder):
    def read(path):
        if path.suffix == ".arrow":
            return pa.ipc.open_file(path).read_all()
        return pq.ParquetFile(path).read()

    return [read(path) for path in sorted(folder.glob("part-*"))]


def rows_in(folder):
    rows = [row for part in parts_in(folder) for row in part.to_pylist()]
    return sorted(rows, key=lambda row: row["id"])


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


WRITERS = {
    "a.parquet": lambda path: pq.write_table(ROWS, path, row_group_size=400),
    "a.parquet.gz": lambda path: pq.write_table(ROWS, path, compression="gzip"),
    "a.arrow": lambda path: write_arrow(ROWS, path),
    "a.feather": lambda path: write_arrow(ROWS, path, compression="lz4"),
    "a.arrows": lambda path: write_arrow(ROWS, path, pa.ipc.new_stream),
    "a.jsonl": lambda path: path.write_text(as_json_lines(ROWS)),
    "a.jsonl.gz": lambda path: path.write_bytes(gzip.compress(as_json_lines(ROWS).encode())),
    "bom.jsonl": lambda path: path.write_text(as_json_lines(ROWS).rstrip(), "utf-8-sig"),
    "joined.jsonl": lambda path: path.write_bytes(
        b"".join(as_json_lines(half).encode("utf-8-sig") for half in (ROWS[:900], ROWS[900:]))
    ),
    "crlf.jsonl": lambda path: path.write_text(as_json_lines(ROWS).replace("\n", "\r\n\r\n")),
    "utf-16.jsonl": lambda path: path.write_text(as_json_lines(ROWS), "utf-16"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("threads", [1, 3])
def test_every_format_gives_the_parts_of_a_shuffle(ctx, source, out, name, threads):
    WRITERS[name](source / name)
    summary = faro.repartition(source / name, out, on="key", partitions=5, threads=threads)
    expected = [pa.table(part).to_pylist() for part in ctx.shuffle(ROWS, "key", 5).values()]
    assert [part.to_pylist() for part in parts_in(out)] == expected
    assert (summary.rows, summary.ranks) == (3000, threads)
    assert summary.bytes == sum(path.stat().st_size for path in out.glob("part-*"))
    assert summary.largest_part_rows == max(map(len, expected))


def test_every_part_is_written_and_success_records_the_rule(source, out):
    pq.write_table(ROWS[:1], source / "a.parquet")
    faro.repartition([source], out, on=["id"], partitions=3, rule="iceberg", compression="zstd")
    names = ["_SUCCESS", "part-00000.parquet", "part-00001.parquet", "part-00002.parquet"]
    assert sorted(path.name for path in out.iterdir()) == names
    success = json.loads((out / "_SUCCESS").read_text())
    assert success == {"key": ["id"], "rule": "iceberg", "partitions": 3}
    assert [part.schema for part in parts_in(out)] == [pq.read_schema(source / "a.parquet")] * 3
    files = (pq.read_metadata(path) for path in out.glob("part-*"))
    assert {f.row_group(0).column(0).compression for f in files if f.num_rows} == {"ZSTD"}


def test_a_job_that_is_running_can_repartition(source, out):
    pq.write_table(ROWS, source / "a.parquet", row_group_size=400)
    summaries = results_on_ranks(2, lambda ctx: faro.repartition(source, out, "id", 3, context=ctx))
    assert [(summary.rank, summary.rows) for summary in summaries] == [(0, 3000), (1, 3000)]
    assert rows_in(out) == ROWS.to_pylist()


def test_a_hive_tree_keeps_its_columns(source, out):
    folders = ["year=2020/zip=007", "year=2021/zip=a%2Fb", "year=__HIVE_DEFAULT_PARTITION__/zip=1"]
    for number, folder in enumerate(folders):
        (source / folder).mkdir(parents=True)
        pq.write_table(pa.table({"id": [number]}), source / folder / "data.parquet")
        (source / folder / ".data.parquet.crc").write_text("checksum")
    (source / "_SUCCESS").touch()
    expected = [(0, 2020, "007"), (1, 2021, "a/b"), (2, None, "1")]
    for inputs in (source, sorted(source.glob("*/*/data.parquet"))):
        faro.repartition(inputs, out, on="year", partitions=2, overwrite=True)
        assert [tuple(row.values()) for row in rows_in(out)] == expected


def test_schemas_are_unified(source, out):
    small = {"id": pa.array([0], pa.int8()), "text": pa.array(["a"]).dictionary_encode()}
    pq.write_table(pa.table({**small, "point": [{"x": 1}]}), source / "a.parquet")
    write_arrow(
        pa.table({"text": pa.array(["b"], pa.string_view()), "id": [1]}), source / "b.arrow"
    )
    (source / "c.jsonl").write_text('{"id": 2, "point": {"y": 0.5}, "new": true}\n')
    (source / "d.jsonl").touch()
    faro.repartition(source, out, on="id", partitions=2)
    assert rows_in(out) == [
        {"id": 0, "text": "a", "point": {"x": 1, "y": None}, "new": None},
        {"id": 1, "text": "b", "point": None, "new": None},
        {"id": 2, "text": None, "point": {"x": None, "y": 0.5}, "new": True},
    ]


def test_json_is_typed_by_all_its_lines_and_text_stays_text(source, out):
    line = '{"id": %d, "day": "2020-01-02", "amount": %s, "filler": "' + "x" * 1000 + '"%s}\n'
    lines = [line % (i, i, "") for i in range(9000)] + [line % (9000, 0.5, ', "late": [1]')]
    (source / "a.jsonl").write_text("".join(lines))
    faro.repartition(source, out, on="id", partitions=2, threads=3)
    assert rows_in(out) == [{"late": None, **json.loads(line)} for line in lines]


@pytest.mark.parametrize("output_format", ["parquet", "arrow"])
def test_dictionaries_may_differ_between_files(source, out, output_format):
    expected = []
    for number, words in enumerate([["b", "a", None], ["c", "a", "d"]]):
        column = pa.array(words).dictionary_encode()
        nested = pa.StructArray.from_arrays([column], ["word"])
        table = pa.table({"id": range(3 * number, 3 * number + 3), "word": column, "in": nested})
        write_arrow(table, source / f"{number}.arrow")
        expected += table.to_pylist()
    faro.repartition(source, out, on="word", partitions=1, format=output_format, threads=2)
    assert rows_in(out) == expected
    assert pa.types.is_dictionary(parts_in(out)[0]["word"].type)


def test_text_that_parquet_codes_keeps_its_type_its_partition_and_its_coding(ctx, source, out):
    words = [["red", "green", None], ["blue", "red", "amber"]]
    tables = [
        pa.table(
            {"id": range(9000), "word": pa.array(some * 3000, pa.string_view())},
            metadata={"by": "us"},
        )
        for some in words
    ]
    for number, table in enumerate(tables):
        pq.write_table(table, source / f"{number}.parquet", row_group_size=4000)
    faro.repartition(source, out, on="word", partitions=2, threads=2)
    expected = [
        pa.table(part) for part in ctx.shuffle(pa.concat_tables(tables), "word", 2).values()
    ]
    assert parts_in(out) == expected
    for path in out.glob("part-*"):
        assert pq.read_schema(path).metadata == {b"by": b"us"}
        chunk = pq.read_metadata(path).row_group(0).column(1)
        assert chunk.total_uncompressed_size < chunk.num_values


def test_pandas_reads_back_its_dtypes_and_index(source, out):
    frame = pd.DataFrame(
        {"size": pd.Categorical(["S", "L"], ["S", "M", "L"], ordered=True), "n": [1, None]},
        index=pd.Index([7, 3], name="id"),
    ).astype({"n": "Int16"})
    frame.to_parquet(source / "a.parquet")
    faro.repartition(source, out, on="id", partitions=1)
    expected = pd.read_parquet(source / "a.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(out / "part-00000.parquet"), expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_named_range_index_moves_with_its_rows(source, out, threads):
    frame = pd.DataFrame({"key": range(3000)}, index=pd.RangeIndex(9000, 0, -3, name="id"))
    frame[:1000].to_parquet(source / "a", row_group_size=300)
    write_arrow(pa.table(frame[1000:2200]), source / "b")
    write_arrow(pa.table(frame[2200:]), source / "c", pa.ipc.new_stream)
    faro.repartition(source, out, "id", 3, threads=threads)
    found = pd.concat(part.to_pandas() for part in parts_in(out))
    pd.testing.assert_frame_equal(found.sort_values("key"), frame, check_index_type=False)


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime.datetime(9999, 12, 31), None, datetime.datetime(1, 1, 1)]),
        pa.array([[datetime.datetime(9999, 12, 31)], [], None]),
        pa.array([1, -1, None], pa.timestamp("ns")),
    ],
)
def test_the_timestamps_of_spark_and_hive_keep_their_values(source, out, times):
    table = pa.table({"id": range(3), "time": times})
    pq.write_table(table, source / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    faro.repartition(source, out, "id", 1)
    assert parts_in(out) == [table]


@pytest.mark.parametrize("output_format", ["parquet", "arrow"])
def test_categories_may_together_outgrow_their_indices(source, out, output_format):
    names = [f"name {i}" for i in range(200)]
    pd.DataFrame({"name": pd.Categorical(names[:100])}).to_parquet(source / "a")
    pd.DataFrame({"name": pd.Categorical(names[100:])}).to_parquet(source / "b")
    faro.repartition(source, out, "name", 1, format=output_format)
    assert parts_in(out)[0]["name"].to_pylist() == names


@pytest.mark.parametrize("nest", [lambda value: value, lambda value: [{"amount": value}]])
def test_decimals_are_not_rounded_to_the_floats_of_another_file(source, out, nest):
    exact = decimal.Decimal("12345678901234567890.12")
    pq.write_table(pa.table({"id": [0], "price": [nest(exact)]}), source / "a")
    pq.write_table(pa.table({"id": [1], "price": [nest(1.5)]}), source / "b")
    with pytest.raises(faro.InputError, match=r"'price' is .*decimal128.* but .*double"):
        faro.repartition(source, out, "id", 1)


@pytest.mark.parametrize(
    ("folder", "line", "text"),
    [
        ("city=%E9", '{"id": 1}', "city=%E9/a: .* not UTF-8"),
        ("tweets", '{"id": 1, "text": "\\ud83d"}', "a: line 2: .* surrogate"),
    ],
)
def test_text_that_is_not_unicode_is_refused_with_its_place(source, out, folder, line, text):
    (source / folder).mkdir()
    (source / folder / "a").write_text(f'{{"id": 0}}\n{line}\n')
    with pytest.raises(faro.InputError, match=text):
        faro.repartition(source, out, "id", 1)


def test_the_output_replaces_itself_only_when_asked(source, out):
    pq.write_table(ROWS, source / "a.parquet")
    faro.repartition(source, out, on="id", partitions=4)
    with pytest.raises(faro.Error, match="overwrite"):
        faro.repartition(source, out, on="id", partitions=2)
    faro.repartition(out, out, on="key", partitions=2, format="arrow", overwrite=True)
    assert [path.suffix for path in out.glob("part-*")] == [".arrow"] * 2
    assert rows_in(out) == ROWS.to_pylist()


def test_an_output_within_the_input_is_not_read_again(source):
    pq.write_table(ROWS, source / "a.parquet")
    for _ in range(2):
        assert faro.repartition(source, source / "out", "id", 2, overwrite=True).rows == 3000


def damaged_parquet():
    sink = pa.BufferOutputStream()
    pq.write_table(ROWS, sink, write_page_checksum=True, compression="none")
    return sink.getvalue().to_pybytes().replace(b"key 77", b"key 78", 1)


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("b.csv", b"id,key\n1,a\n", r"b\.csv.*faro_shuffle"),
        ("b.json", b'[{"id": 1}]', r"b\.json.*array"),
        ("b.parquet", b"", r"b\.parquet.*empty"),
        ("b.parquet", b"PAR1 and no more", r"b\.parquet"),
        ("b.parquet", damaged_parquet(), r"b\.parquet.*checksum"),
        ("b.arrow", b"ARROW1\0\0", r"b\.arrow"),
        ("b.jsonl", b'{"id": "one"}', r"'id' is int64 in .*a\.parquet, but string in .*b\.jsonl"),
        ("b.jsonl", b'{"id": 1}\n\n{"id": 2\n{"id": 3}\n', r"b\.jsonl: line 3"),
        ("b.jsonl", b'{"id": 1}\n{"id": "a"}\n', r"b\.jsonl: line 2.*id"),
        ("b.jsonl", b'{"id": 1, "key": "\xe5"}\n', r"b\.jsonl.*(UTF|utf)"),
        ("b.jsonl", b'{"id": 1, "n": 18446744073709551615}', r"line 1.*'n'.*18446744073709551615"),
        ("b.jsonl", b'{"id": 1, "nothing": {}}', r"Parquet cannot hold the column 'nothing'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_input_is_named_and_the_old_output_stays(source, out, name, content, text):
    pq.write_table(ROWS, source / "a.parquet")
    faro.repartition(source, out, on="id", partitions=2)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    (source / name).write_bytes(content)
    with pytest.raises(faro.Error, match=text) as failure:
        faro.repartition(source, out, on="id", partitions=3, overwrite=True, threads=2)
    assert "Traceback" not in str(failure.value)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"on": "nothing"}, "no column 'nothing'; the columns are 'id', 'key', 'tags'"),
        ({"on": "tags"}, "tags"),
        ({"inputs": "nowhere"}, "nowhere"),
        ({"inputs": "-"}, "standard input"),
        ({"inputs": []}, "must be an input"),
        ({"partitions": 0}, "not 0"),
        ({"format": "arrow", "compression": "snappy"}, "snappy"),
    ],
)
def test_a_bad_argument_is_named_and_leaves_nothing(source, out, arguments, text):
    pq.write_table(ROWS, source / "a.parquet")
    usual = {"inputs": source, "output": out, "on": "id", "partitions": 2}
    with pytest.raises(faro.Error, match=text):
        faro.repartition(**{**usual, **arguments})
    assert not out.exists()


def test_infinity_in_json_is_kept_or_refused_with_its_line(source, out):
    (source / "a.jsonl").write_text('{"id": 1}\n{"id": 2, "n": -Infinity}')
    try:
        faro.repartition(source, out, on="id", partitions=1)
    except faro.InputError as error:
        assert "line 2: JSON has no -Infinity" in str(error)
    else:
        # An older pyarrow reads it.
        assert rows_in(out)[1]["n"] == float("-inf")


def test_a_table_with_a_transaction_log_is_refused(source, out):
    pq.write_table(ROWS, source / "a.parquet")
    (source / "_delta_log").mkdir()
    with pytest.raises(faro.InputError, match="Delta Lake"):
        faro.repartition(source, out, on="id", partitions=2)


@pytest.mark.parametrize("input_format", ["parquet", "arrow"])
def test_one_batch_of_ten_times_the_limit_stays_within_the_promise(source, out, input_format):
    rows = 320 << 10
    keys = [i if i % 10 == 0 else 1 for i in range(rows)]
    table = pa.table({"key": keys, "text": pa.repeat("x" * 1012, rows)})
    if input_format == "parquet":
        pq.write_table(table, source / "a", row_group_size=rows)
    else:
        with pa.ipc.new_file(source / "a", table.schema) as writer:
            writer.write_table(table)
    del table
    grown = script(
        """
        import re, sys, pyarrow.parquet, faro
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        before = peak()
        limit = {"memory_limit": "32M"}
        assert faro.repartition(*sys.argv[1:], "key", 8, threads=1, params=limit).rows == 320 << 10
        print(peak() - before << 10)
        """,
        source,
        out,
    )
    assert int(grown) <= (32 + 64) << 20
