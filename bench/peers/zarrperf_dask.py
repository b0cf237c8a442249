#!/usr/bin/env python3
"""Chapel's ZarrPerf on a Dask cluster.

The array is spread in blocks over the workers, as Chapel spreads it over locales. Each worker fills its block
with the first coordinate, writes it, reads it back and checks it. Blocks take no notice of chunks or shards.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import math
import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, LocalCluster, get_worker

import zshard

Block = tuple[slice, ...]
Shape = tuple[int, ...]


class Case(NamedTuple):
    shape: Shape
    chunks: Shape
    shards: Shape


CASES = [
    Case((1_000_000_000,), (1_000_000,), (25_000_000,)),
    Case((30_000,) * 2, (1000,) * 2, (5000,) * 2),
    Case((1000,) * 3, (100,) * 3, (300,) * 3),
]
VARIANTS: dict[str, Callable[[Case], dict[str, Any]]] = {
    "v2": lambda case: {"zarr_format": 2, "shards": None, "compressor": "blosc:blosclz:9:noshuffle"},
    "sharded": lambda case: {"shards": case.shards, "compressor": "zstd:1"},
}
# Checking goes a slab at a time, so that it needs little memory beside the block.
SLAB = 1 << 24


def blocks(shape: Shape, count: int) -> list[Block]:
    """`count` blocks that are as near to cubes as the factors of `count` allow."""
    cuts = [1] * len(shape)
    for factor in reversed(list(prime_factors(count))):
        cuts[max(range(len(shape)), key=lambda axis: shape[axis] / cuts[axis])] *= factor
    spans = (
        [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]
        for length, parts in zip(shape, cuts, strict=True)
    )
    return list(itertools.product(*spans))


def prime_factors(number: int) -> Iterator[int]:
    for factor in range(2, number + 1):
        while number % factor == 0:
            number //= factor
            yield factor


def slabs(values: np.ndarray, block: Block) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Parts of a block's values, each with what it should hold."""
    rows = max(1, SLAB // max(1, math.prod(values.shape[1:])))
    for first in range(0, len(values), rows):
        slab = values[first : first + rows]
        expected = np.arange(len(slab)) + (block[0].start + first)
        yield slab, expected.astype(values.dtype).reshape(-1, *[1] * (values.ndim - 1))


# The steps below run on every worker. A block stays on its worker between them, and is never sent.


def fill(shares: dict[str, Block], dtype: str, worker: Any) -> None:
    block = shares[worker.address]
    worker.zarrperf = values = np.empty([part.stop - part.start for part in block], dtype)
    for slab, expected in slabs(values, block):
        slab[...] = expected


def write(shares: dict[str, Block], array: zshard.Array, worker: Any) -> None:
    array[shares[worker.address]] = worker.zarrperf


def forget(worker: Any) -> None:
    worker.zarrperf = None


def read(shares: dict[str, Block], array: zshard.Array, worker: Any) -> None:
    worker.zarrperf = array[shares[worker.address]]


def check(shares: dict[str, Block], worker: Any) -> bool:
    parts = slabs(worker.zarrperf, shares[worker.address])
    return all((slab == expected).all() for slab, expected in parts)


def on_each(client: Client, step: Callable[..., Any], *arguments: Any) -> tuple[list[Any], float]:
    """What `step` gives on each worker, and the seconds until the last one has finished."""

    def task() -> Any:
        return step(*arguments, get_worker())

    start = time.perf_counter()
    futures = [client.submit(task, workers=[address], pure=False) for address in client.nthreads()]
    return client.gather(futures), time.perf_counter() - start


def measure(client: Client, array: zshard.Array) -> tuple[float, float]:
    """The GB/s of writing and of reading."""
    workers = sorted(client.nthreads())
    shares = dict(zip(workers, blocks(array.shape, len(workers)), strict=True))
    on_each(client, fill, shares, array.dtype.name)
    _, writing = on_each(client, write, shares, array)
    on_each(client, forget)
    _, reading = on_each(client, read, shares, array)
    verdicts, _ = on_each(client, check, shares)
    on_each(client, forget)
    if not all(verdicts):
        sys.exit(f"wrong values were read back from {array}")
    return array.nbytes / 1e9 / writing, array.nbytes / 1e9 / reading


@contextlib.contextmanager
def connect(arguments: argparse.Namespace) -> Iterator[Client]:
    if arguments.scheduler:
        with Client(arguments.scheduler) as client:
            yield client
        return
    # Dask would pause or kill a worker whose block is most of its share of the memory.
    cluster = LocalCluster(
        n_workers=arguments.workers,
        threads_per_worker=max(1, (os.cpu_count() or 1) // arguments.workers),
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
    )
    with cluster, Client(cluster) as client:
        yield client


def parse_arguments() -> argparse.Namespace:
    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError(text)
        return int(text)

    def numbers(text: str) -> list[int]:
        return [positive(part) for part in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--workers", type=positive, help="start this many processes on this machine")
    where.add_argument("--scheduler", metavar="ADDRESS", help="use a cluster whose workers have zshard")
    parser.add_argument("--variant", default="v2,sharded", help="v2, sharded, or v2,sharded")
    parser.add_argument("--threads", type=numbers, help="for each worker, such as 1,2; by default its own")
    parser.add_argument("--scale", type=float, default=1.0, help="the fraction of the elements")
    parser.add_argument("--scratch", type=Path, help="a folder that every worker shares")
    arguments = parser.parse_args()
    if not set(arguments.variant.split(",")) <= VARIANTS.keys():
        parser.error("--variant takes v2, sharded, or v2,sharded")
    if not 1e-9 <= arguments.scale <= 100:
        parser.error("--scale takes a number from 1e-9 to 100")
    if arguments.scheduler and not arguments.scratch:
        parser.error("--scheduler needs --scratch, a folder that every worker shares")
    arguments.scratch = arguments.scratch or Path("/dev/shm" if sys.platform == "linux" else "/tmp")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    path = arguments.scratch / f"zshard-bench-{uuid.uuid4().hex}"
    with connect(arguments) as client:
        cores = client.nthreads()
        if not cores:
            sys.exit("the cluster has no workers")
        print(f"{len(cores)} workers")
        print(f"{'variant':9}{'type':9}{'shape':20}{'threads':>8}{'write GB/s':>12}{'read GB/s':>12}")
        counts = arguments.threads or [min(cores.values())]
        runs = itertools.product(CASES, ["float32", "int32"], arguments.variant.split(","), counts)
        for case, dtype, variant, threads in runs:
            factor = arguments.scale ** (1 / len(case.shape))
            shape = [max(1, round(length * factor)) for length in case.shape]
            options = {"chunks": case.chunks, "threads": threads, "sync": False, **VARIANTS[variant](case)}
            try:
                writing, reading = measure(client, zshard.create(path, shape, dtype, **options))
            finally:
                shutil.rmtree(path, ignore_errors=True)
            print(f"{variant:9}{dtype:9}{shape!s:20}{threads:8}{writing:12.2f}{reading:12.2f}", flush=True)
    print("Every element was read back as written.")


if __name__ == "__main__":
    main()
