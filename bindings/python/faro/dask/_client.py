"""The client's side of a shuffle. It sees only keys and addresses, never the data.

The ranks must all run at once, exactly once, each on its own worker. Dask's tasks promise none of
that, so the ranks are started with Client.run.
"""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import dask.dataframe as dd
import distributed
from dask.dataframe.dask_expr.io import FromGraph
from dask.typing import Key

from faro import _arguments
from faro._arguments import Params, Rule
from faro._errors import CommunicationError, Error, InvalidError
from faro.dask import _worker
from faro.dask._frames import Layout

_PREFIX = "faro-shuffle"


def shuffle(
    frame: dd.DataFrame,
    on: Hashable | Iterable[Hashable],
    npartitions: int | None = None,
    *,
    rule: Rule = "faro",
    params: Params | None = None,
    client: distributed.Client | None = None,
) -> dd.DataFrame:
    """Returns the frame with all rows of one key in one partition, persisted on the workers.

    `on` names columns or levels of the index. The call computes `frame`, and returns when the
    shuffle is done. `params` sets Faro's parameters on the workers.
    """
    if not isinstance(frame, dd.DataFrame):
        raise InvalidError(f"the frame must be a Dask DataFrame, not a {type(frame).__qualname__}")
    count = frame.npartitions if npartitions is None else npartitions
    layout = Layout(frame._meta, on, _arguments.integer("npartitions", count, 1), rule)
    client = client or _default_client()
    token = uuid.uuid4().hex
    job = _worker.Job(f"{_PREFIX}-{token}", client.id, layout, dict(params or {}))

    inputs = _persist(client, frame)
    outputs: list[distributed.Future[Any]] = [
        distributed.Future(job.output_key(number), client) for number in range(count)
    ]
    try:
        client.sync(_run_job, client, job, inputs)
    except BaseException:
        client.run(_worker.stop, job.name, on_error="ignore")
        for output in outputs:
            output.release()
        raise
    return _frame_of(outputs, frame._meta, token)


def _frame_of(outputs: Sequence[distributed.Future[Any]], meta: object, token: str) -> dd.DataFrame:
    """The outputs' keys become the frame's own; from_delayed would add a task to rename each."""
    layer = {output.key: output for output in outputs}
    divisions = (None,) * (len(outputs) + 1)
    return dd.DataFrame(FromGraph(layer, meta, divisions, [], _PREFIX, _determ_token=token))


def _default_client() -> distributed.Client:
    try:
        return distributed.get_client()
    except ValueError:
        raise InvalidError("there is no cluster; make a distributed.Client first") from None


def _persist(client: distributed.Client, frame: dd.DataFrame) -> list[distributed.Future[Any]]:
    # Persisting a frame again would run a task for each partition.
    futures = _futures_of(frame) or _futures_of(client.persist(frame))
    assert futures is not None
    distributed.wait(futures)
    for future in futures:
        if future.status == "error":
            future.result()
    return futures


def _futures_of(frame: dd.DataFrame) -> list[distributed.Future[Any]] | None:
    """None unless the frame is persisted."""
    if not isinstance(frame.expr, FromGraph):
        return None
    layer, keys = frame.expr.operand("layer"), frame.expr.operand("keys")
    futures = [layer.get(key) for key in keys or frame.__dask_keys__()]
    return futures if all(isinstance(each, distributed.Future) for each in futures) else None


async def _run_job(
    client: distributed.Client, job: _worker.Job, inputs: Sequence[distributed.Future[Any]]
) -> None:
    holders, threads = await asyncio.gather(client.who_has(inputs), client.nthreads())
    addresses = sorted(threads)
    shares: dict[str, dict[Key, list[str]]] = {address: {} for address in addresses}
    for future in inputs:
        alive = [address for address in holders[future.key] if address in shares]
        if not alive:
            raise CommunicationError(f"the worker that held {future.key} has left the cluster")
        shares[min(alive, key=lambda address: len(shares[address]))][future.key] = alive

    ticket = await _call(client, addresses[0], _worker.open_ticket, job.name, len(addresses))
    await asyncio.gather(
        *(
            _call(client, address, _worker.run_rank, job, ticket, rank, shares[address])
            for rank, address in enumerate(addresses)
        )
    )


async def _call(client: distributed.Client, address: str, *function_and_arguments: object) -> Any:
    try:
        return (await client.run(*function_and_arguments, workers=[address]))[address]
    except Error:
        raise
    except OSError as error:
        raise CommunicationError(f"the worker {address} was lost: {error}") from error
