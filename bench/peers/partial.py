#!/usr/bin/env python3
"""What partial writes cost: planes in a batch against one whole write, and the memory of one element.

The exit status is 1 if either misses its bound. Needs Linux.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from compare import create_empty, peak_resident_bytes, reset_peak
from workloads import DATASETS, planes, whole

import zshard

MOST_SLOW_DOWN, MOST_MIB = 1.3, 32


def fill(path: Path, data: np.ndarray, by_planes: bool) -> float:
    create_empty(path, "stack", data)
    start = time.perf_counter()
    array = zshard.open(path, mode="r+", sync=False)
    if by_planes:
        with array.batch():
            for plane in planes(data.shape):
                array[plane] = data[plane]
    else:
        array[whole(data.shape)[0]] = data
    seconds = time.perf_counter() - start
    assert np.array_equal(array[...], data)
    return seconds


def element_mib(path: Path) -> float:
    shape = (1024,) * 3
    array = zshard.create(path, shape=shape, dtype="uint8", chunks=(32,) * 3, shards=shape, compressor=None)
    array[...] = 1
    array, before = zshard.open(path, mode="r+"), reset_peak()
    array[500, 500, 500] = 2
    added = peak_resident_bytes() - before
    assert array[500, 500, 499:502].tolist() == [1, 2, 1]
    return added / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", default="/dev/shm")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        mib = element_mib(Path(scratch) / "giant.zarr")
        print(f"one element of a 1 GiB shard: {mib:.1f} MiB more memory, at most {MOST_MIB}")
        data, path = DATASETS["stack"].make(), Path(scratch) / "stack.zarr"
        runs = [
            (fill(path, data, by_planes=False), fill(path, data, by_planes=True)) for _ in range(args.runs)
        ]
    once, batched = map(min, zip(*runs, strict=True))
    print(f"planes in a batch: {batched * 1000:.0f} ms, one write: {once * 1000:.0f} ms")
    print(f"{batched / once:.2f}x, at most {MOST_SLOW_DOWN}")
    sys.exit(batched / once > MOST_SLOW_DOWN or mib >= MOST_MIB)


if __name__ == "__main__":
    main()
