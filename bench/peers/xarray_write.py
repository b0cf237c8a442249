#!/usr/bin/env python3
"""Write a dataset and append days to it, with `zshard.xarray.to_zarr` and with xarray's `Dataset.to_zarr`.

    python bench/peers/xarray_write.py [--mib 1024] [--runs 3] [--folder DIR]

The dataset has four hourly variables of 148 x 196 points, tiled from a real air temperature field, and a
chunk is a day of one of them. Each library uses its default codecs. xarray writes once without shards and
once with zshard's, of 30 days, and the faster counts. It never waits for the disk, so the target is judged
with `sync=False`. The default is shown too, and `write_mode="append"`, which does not copy the last shards.
A write is the best of the runs, and an append the median of 30 days, which fill a shard. The exit status is
0 if both are 3 times as fast.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from real import load

from zshard.xarray import to_zarr

TARGET, DAY, SHARD, APPENDS, NAMES = 3, 24, 720, 30, "tuvq"


def hours(field: np.ndarray, first: int, count: int) -> xr.Dataset:
    """Each of the 16 tiles is at another time of the field, so no chunk repeats itself."""

    def values(shift: int) -> np.ndarray:
        steps = np.arange(first, first + count) + shift
        tiles = [field[(steps + number * DAY) % len(field)] + np.float32(number / 7) for number in range(16)]
        return np.block([tiles[row : row + 4] for row in range(0, 16, 4)])

    variables = {name: (("time", "lat", "lon"), values(5 * number)) for number, name in enumerate(NAMES)}
    rows, columns = (4 * length for length in field.shape[1:])
    times = pd.Timestamp("2000") + pd.to_timedelta(np.arange(first, first + count), "h")
    grid = {"lat": np.linspace(-90, 90, rows), "lon": np.linspace(0, 359, columns)}
    return xr.Dataset(variables, {"time": times, **grid})


def timed(call: Callable[..., object], *arguments: object, **keywords: object) -> float:
    start = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--folder", help="where to write; by default the temporary folder")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    field = load("air").astype("float32")
    count = (args.mib << 20) // hours(field, 0, DAY).nbytes * DAY
    dataset, days = hours(field, 0, count), [hours(field, count + DAY * n, DAY) for n in range(APPENDS)]
    plane = dataset.t.shape[1:]
    chunked, layout = {"chunks": (DAY, *plane)}, {"chunks": {"time": DAY}, "shards": {"time": SHARD}}
    sharded = {**chunked, "shards": (SHARD, *plane)}
    # The function, the keywords of a write, and those of every call.
    writers = {
        "xarray": (xr.Dataset.to_zarr, {"encoding": dict.fromkeys(NAMES, chunked)}, {}),
        "xarray, shards": (xr.Dataset.to_zarr, {"encoding": dict.fromkeys(NAMES, sharded)}, {}),
        "zshard, sync=False": (to_zarr, layout, {"sync": False}),
        "zshard": (to_zarr, layout, {}),
        "  and append mode": (to_zarr, layout, {"write_mode": "append"}),
    }
    print(f"{'':20} {'write':>9} {'append':>10} {'stored':>9}")
    results = {}
    for name, (write, creating, always) in writers.items():
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            path, writes = Path(folder) / "a.zarr", []
            for _ in range(args.runs):
                shutil.rmtree(path, ignore_errors=True)
                os.sync()
                writes.append(timed(write, dataset, path, **creating, **always))
            stored = sum(file.stat().st_size for file in path.rglob("*") if file.is_file()) >> 20
            os.sync()
            append = statistics.median(timed(write, day, path, append_dim="time", **always) for day in days)
            found = xr.open_dataset(path, engine="zarr")
            xr.testing.assert_identical(found.isel(time=slice(count - DAY, count)), dataset.tail(time=DAY))
            xr.testing.assert_identical(found.tail(time=DAY), days[-1])
        results[name] = np.array([min(writes), append])
        print(f"{name:20} {min(writes):7.2f} s {append * 1e3:7.1f} ms {stored:5} MiB", flush=True)
    peer = np.minimum(results["xarray"], results["xarray, shards"])
    for name in list(writers)[2:]:
        print("{:20} {:7.2f} x {:7.2f} x".format(name, *peer / results[name]))
    sys.exit(bool(min(peer / results["zshard, sync=False"]) < TARGET))


if __name__ == "__main__":
    main()
