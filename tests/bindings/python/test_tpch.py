"""TPC-H query 3 as shuffles and local joins on three ranks, against DuckDB."""

import datetime
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import faro
from jobs import python

DAY = datetime.date(1995, 3, 15)
ORDER = [("revenue", "descending"), ("o_orderdate", "ascending"), ("l_orderkey", "ascending")]

QUERY = """
    select l_orderkey, o_orderdate, o_shippriority,
           sum(l_extendedprice * (1 - l_discount)) as revenue
    from '{0}/customer.parquet', '{0}/orders.parquet', '{0}/lineitem.parquet'
    where c_mktsegment = 'BUILDING' and c_custkey = o_custkey and l_orderkey = o_orderkey
      and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
    group by all
    order by revenue desc, o_orderdate, l_orderkey
"""


def share(ctx, path, columns, condition):
    table = pq.read_table(path, columns=columns)
    start, end = (len(table) * rank // ctx.size for rank in (ctx.rank, ctx.rank + 1))
    # pyarrow cannot filter string views.
    plain = [f.with_type(pa.string()) if f.type == pa.string_view() else f for f in table.schema]
    return table[start:end].cast(pa.schema(plain)).filter(condition)


def join(ctx, left, left_key, right, right_key):
    lefts, rights = ctx.shuffle(left, left_key, 8), ctx.shuffle(right, right_key, 8)
    return pa.concat_tables(
        pa.table(lefts[p]).join(pa.table(rights[p]), left_key, right_key, "inner") for p in lefts
    )


def query_3(ctx, folder):
    customer = share(
        ctx,
        folder / "customer.parquet",
        ["c_custkey", "c_mktsegment"],
        pc.field("c_mktsegment") == "BUILDING",
    )
    orders = share(
        ctx,
        folder / "orders.parquet",
        ["o_orderkey", "o_custkey", "o_orderdate", "o_shippriority"],
        pc.field("o_orderdate") < DAY,
    )
    lineitem = share(
        ctx,
        folder / "lineitem.parquet",
        ["l_orderkey", "l_extendedprice", "l_discount", "l_shipdate"],
        pc.field("l_shipdate") > DAY,
    )
    orders = join(ctx, orders, "o_custkey", customer, "c_custkey")
    lines = join(ctx, lineitem, "l_orderkey", orders, "o_orderkey")
    rest = pc.subtract(pa.scalar(1, pa.decimal128(1, 0)), lines["l_discount"])
    lines = lines.append_column("price", pc.multiply(lines["l_extendedprice"], rest))
    keys = ["l_orderkey", "o_orderdate", "o_shippriority"]
    sums = lines.group_by(keys).aggregate([("price", "sum")]).rename_columns([*keys, "revenue"])
    for part in ctx.shuffle(sums, "l_orderkey", 1).values():
        pq.write_table(pa.table(part).sort_by(ORDER), folder / "answer.parquet")


@pytest.mark.parametrize("engine", ["mpi", "ucx"])
def test_query_3_on_three_ranks_equals_duckdb(tmp_path, engine):
    generator = Path(sys.executable).with_name("tpchgen-cli")
    tables = "--tables=customer,orders,lineitem"
    subprocess.run([generator, "parquet", "-s", "0.02", tables, "-o", tmp_path], check=True)
    done = python(__file__, tmp_path, ranks=3, engine=engine)
    assert done.returncode == 0, done.stderr

    # Every group is compared, and not only the query's first ten.
    expected = duckdb.sql(QUERY.format(tmp_path)).fetchall()
    answer = [tuple(row.values()) for row in pq.read_table(tmp_path / "answer.parquet").to_pylist()]
    assert len(expected) > 100
    assert answer == expected


if __name__ == "__main__":
    with faro.init() as context:
        assert context.size == 3
        query_3(context, Path(sys.argv[1]))
