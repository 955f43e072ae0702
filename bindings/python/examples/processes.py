"""A shuffle between the processes of `multiprocessing`, joined by a ticket: python processes.py

It counts distinct values. After the shuffle, no value is in two processes.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa

import faro

RANKS = 3


def count_distinct(ticket: str, rank: int) -> int:
    visits = pa.table({"user": range(rank * 500, rank * 500 + 1000)})
    with faro.init(ticket=ticket, rank=rank) as ctx:
        parts = ctx.shuffle(visits, on="user")
        return len(pa.table(parts[rank])["user"].unique())


if __name__ == "__main__":
    # The ranks wait for each other, so the pool needs a process for each.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(RANKS, spawn) as pool, faro.Ticket(size=RANKS) as ticket:
        counts = pool.map(count_distinct, [str(ticket)] * RANKS, range(RANKS))
        print(sum(counts), "distinct users")
