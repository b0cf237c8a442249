#!/usr/bin/env python3
"""Time `zshard convert`: packing against zarr-python's copy, and rechunking against a scan and a store.

    python bench/peers/convert.py target/release/zshard [--scale 8]

The data is noisy uint16 under zstd, and is in the page cache. Each figure is the best of the runs. zshard
is timed as a whole process, once waiting for the disk, as it does by default, and once not; zarr-python,
the scan and the store never wait. The scan and the store use the `zshard` Python package, so build that
in release mode too. The exit status is 0 if every target is met.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import zarr
from workloads import noisy

import zshard

MIB = 1 << 20
PACK_SPEED_UP, RECHUNK_SLOW_DOWN, MEMORY, PEAK = 5, 3, 256 * MIB, 384 * MIB
MODES = {"synced": [], "--no-sync": ["--no-sync"]}
# A child starts with its parent's peak, so a small process has to start the one that is measured.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def best(runs: int, target: Path, work: Callable[[], object]) -> float:
    """The shortest time that `work` takes to make `target` afresh."""
    times = []
    for _ in range(runs):
        shutil.rmtree(target, ignore_errors=True)
        os.sync()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def time_command(args: argparse.Namespace, source: Path, target: Path, flags: list[str]) -> float:
    command = [args.binary, "convert", source, target, *flags]
    seconds = best(args.runs, target, lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
    subprocess.run([args.binary, "diff", source, target], check=True, stdout=subprocess.DEVNULL)
    return seconds


def report(label: str, seconds: float, remark: str = "", met: bool = True) -> bool:
    print(f"  {label:24} {seconds:7.2f} s  {remark}{'' if met else '  MISSED'}", flush=True)
    return met


def pack(args: argparse.Namespace, folder: Path) -> bool:
    source, target, values = folder / "v2", folder / "packed", noisy((512 // args.scale, 1024, 1024))
    layout = {"chunks": (16, 32, 32), "zarr_format": 2, "compressor": "zstd:1"}
    zshard.create(source, data=values, sync=False, **layout)
    print(f"Packing {values.nbytes // MIB} MiB in {values.size // (16 * 32 * 32)} chunks")
    ours = {mode: time_command(args, source, target, flags) for mode, flags in MODES.items()}
    like = zarr.open_array(target, mode="r")
    shapes = {"shape": like.shape, "dtype": like.dtype, "chunks": like.chunks, "shards": like.shards}

    def copy() -> None:
        old = zarr.open_array(source, mode="r")
        zarr.create_array(folder / "copied", compressors=like.compressors, **shapes)[...] = old[...]

    theirs = best(args.runs, folder / "copied", copy)
    report("zarr-python", theirs)
    verdicts = [
        report(f"zshard, {mode}", s, f"{theirs / s:.1f} times as fast", theirs / s >= PACK_SPEED_UP)
        for mode, s in ours.items()
    ]
    return all(verdicts)


def rechunk(args: argparse.Namespace, folder: Path) -> bool:
    source, target, values = folder / "planes", folder / "columns", noisy((1024 // args.scale, 1024, 1024))
    zshard.create(source, data=values, chunks=(1, 1024, 1024), shards=None, compressor="zstd:1", sync=False)
    print(
        f"Rechunking {values.nbytes // MIB} MiB from planes to columns in {MEMORY // args.scale // MIB} MiB"
    )
    flags = ["--chunks=-1,16,16", f"--memory={MEMORY // args.scale}"]
    ours = {mode: time_command(args, source, target, flags + more) for mode, more in MODES.items()}
    like, out = zarr.open_array(target, mode="r"), np.empty_like(values)
    layout = {"chunks": like.chunks, "shards": like.shards, "compressor": "zstd:1", "sync": False}
    scan = best(args.runs, target, lambda: zshard.open(source).read(..., out=out))
    store = best(args.runs, target, lambda: zshard.create(target, data=values, **layout))
    report("one scan", scan)
    report("one store", store)
    verdicts = [
        report(
            f"zshard, {mode}",
            s,
            f"{s / (scan + store):.1f} times both",
            s <= RECHUNK_SLOW_DOWN * (scan + store),
        )
        for mode, s in ours.items()
    ]
    command = [args.binary, "convert", source, target, "--overwrite", *flags]
    peak = int(subprocess.check_output([sys.executable, "-c", MEASURE, *command]))
    print(f"  {'peak memory':24} {peak / MIB:7.0f} MiB{'' if peak < PEAK else '  MISSED'}")
    return all(verdicts) and peak < PEAK


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path, help="a release build of the command")
    parser.add_argument("--scale", type=int, default=1, help="divide the data and the memory by this")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="a folder with room for 6 GiB; default: $TMPDIR")
    args, verdicts = parser.parse_args(), []
    for benchmark in (pack, rechunk):
        with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
            verdicts.append(benchmark(args, Path(folder)))
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
