#!/usr/bin/env python3
"""Scan an Icechunk repository, and a NetCDF file through kerchunk references, with zshard and zarr-python.

    python bench/peers/stores.py [--mib 256] [--runs 5]

Both read the same store object, in the page cache, with their default settings. The data is a real air
temperature field, repeated along time, and is stored as each library stores it by default: zstd in Icechunk,
and shuffle with zlib in NetCDF. A scan opens the array and reads all of it. The readers take turns, and each
figure is the best run. "get alone" only fetches the chunks from the store, which no reader can avoid.
The exit status is 0 if zshard is 1.5 times as fast in every case.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import icechunk
import numpy as np
import xarray as xr
import zarr
from kerchunk.hdf import SingleHdf5ToZarr
from real import load
from zarr.abc.store import Store
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import FsspecStore

import zshard

TARGET = 1.5


def in_icechunk(folder: Path, values: np.ndarray, chunks: tuple[int, ...]) -> Store:
    repository = icechunk.Repository.create(icechunk.local_filesystem_storage(str(folder)))
    session = repository.writable_session("main")
    zarr.create_array(session.store, name="t", data=values, chunks=chunks)
    session.commit("written")
    return repository.readonly_session("main").store


def behind_references(folder: Path, values: np.ndarray, chunks: tuple[int, ...]) -> Store:
    encoding = {"t": {"zlib": True, "shuffle": True, "chunksizes": chunks}}
    xr.Dataset({"t": (("time", "y", "x"), values)}).to_netcdf(folder / "t.nc", encoding=encoding)
    (folder / "t.json").write_text(json.dumps(SingleHdf5ToZarr(str(folder / "t.nc")).translate()))
    return FsspecStore.from_url("reference://", {"fo": str(folder / "t.json")}, read_only=True)


async def fetch(store: Store, keys: list[str]) -> None:
    async def in_turn(some: list[str]) -> None:
        for key in some:
            assert await store.get(key, default_buffer_prototype()) is not None

    await asyncio.gather(*(in_turn(keys[first::10]) for first in range(10)))


def best_times(store: Store, values: np.ndarray, runs: int) -> list[float]:
    scans: list[Callable[[], np.ndarray]] = [
        lambda: zarr.open_group(store, mode="r")["t"][...],
        lambda: zshard.open(store)["t"][...],
    ]
    array = zarr.open_group(store, mode="r")["t"]
    keys = [f"t/{array.metadata.encode_chunk_key(position)}" for position in np.ndindex(array.cdata_shape)]
    best = [float("inf")] * (len(scans) + 1)
    for _ in range(runs):
        start = time.perf_counter()
        sync(fetch(store, keys))
        best[-1] = min(best[-1], time.perf_counter() - start)
        for number, scan in enumerate(scans):
            start = time.perf_counter()
            found = scan()
            best[number] = min(best[number], time.perf_counter() - start)
            assert np.array_equal(found, values)
            del found
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mib", type=int, default=256)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    icechunk.set_logs_filter("error")
    field = load("air")
    values = np.resize(field, ((args.mib << 20) // field[0].nbytes, *field.shape[1:]))
    print(f"{'store':10} {'chunk':>9} {'get alone':>10} {'zarr-python':>12} {'zshard':>9} {'ratio':>6}")
    ratios = []
    for name, make in ("Icechunk", in_icechunk), ("kerchunk", behind_references):
        for kib in 128, 1024:
            chunks = ((kib << 10) // field[0].nbytes, *field.shape[1:])
            with tempfile.TemporaryDirectory() as folder:
                theirs, ours, alone = best_times(make(Path(folder), values, chunks), values, args.runs)
            ratios.append(theirs / ours)
            verdict = "" if ratios[-1] >= TARGET else "  MISSED"
            times = f"{alone:8.3f} s {theirs:10.3f} s {ours:7.3f} s"
            print(f"{name:10} {kib:5} KiB {times} {ratios[-1]:6.2f}{verdict}", flush=True)
    sys.exit(min(ratios) < TARGET)


if __name__ == "__main__":
    main()
