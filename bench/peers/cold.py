#!/usr/bin/env python3
"""Time a scan and random crops on a disk, with the array dropped from the page cache before each run.

The figure is the best run. The exit status is 1 unless zshard is ahead of every peer. Needs Linux.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from compare import ENGINES, PEERS, prepare, speed_up
from workloads import WORKLOADS


def evict(array: Path) -> None:
    for path in filter(Path.is_file, array.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(array: Path, data: np.ndarray, workload: str, engine: str) -> float:
    selections = WORKLOADS[workload].selections(data.shape)
    evict(array)
    start = time.perf_counter()
    read = ENGINES[engine](array)[0]
    results = [read(selection) for selection in selections]
    seconds = time.perf_counter() - start
    assert all(np.array_equal(got, data[sel]) for got, sel in zip(results, selections, strict=True))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", default="/var/tmp", help="a folder on a disk")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    engines, ratios = [*PEERS, "zshard"], []
    print(f"{'ms':16}", *(f"{engine:>13}" for engine in engines))
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        data, array = prepare(Path(scratch), "noisy"), Path(scratch) / "noisy.zarr"
        for workload in ("scan-noisy", "random-crops"):
            best = {e: min(measure(array, data, workload, e) for _ in range(args.runs)) for e in engines}
            ratios.append(speed_up(best))
            print(f"{workload:16}", *(f"{s * 1000:13.1f}" for s in best.values()), f"{ratios[-1]:7.2f}x")
    sys.exit(min(ratios) <= 1)


if __name__ == "__main__":
    main()
