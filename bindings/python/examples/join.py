"""A distributed hash join: mpirun -n 4 python join.py

Both tables are shuffled by the customer, so each partition can be joined on its own.
"""

import pyarrow as pa

import faro

CUSTOMERS, ORDERS, PARTITIONS = 1_000, 100_000, 16

with faro.init() as ctx:
    # Each rank has a share of each table. A real job would read its share of some files.
    ids = range(ctx.rank, CUSTOMERS, ctx.size)
    customers = pa.table({"customer": ids, "region": [f"region {i % 5}" for i in ids]})
    ids = range(ctx.rank, ORDERS, ctx.size)
    orders = pa.table({"customer": [i * 7 % CUSTOMERS for i in ids], "amount": ids})

    left = ctx.shuffle(orders, on="customer", partitions=PARTITIONS)
    right = ctx.shuffle(customers, on="customer", partitions=PARTITIONS)
    joined = pa.concat_tables(pa.table(left[p]).join(pa.table(right[p]), "customer") for p in left)

    # Each rank sums what it has, and one more shuffle brings the sums to rank 0.
    sums = joined.group_by("region").aggregate([("amount", "sum")])
    for part in ctx.shuffle(sums, on="region", partitions=1).values():
        totals = pa.table(part).group_by("region").aggregate([("amount_sum", "sum")])
        for row in totals.sort_by("region").to_pylist():
            print(f"{row['region']}: {row['amount_sum_sum']}")
