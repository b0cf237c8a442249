#!/usr/bin/env python3
"""Time `zshard.convert` of TIFF, HDF5 and NetCDF files against a script on the peers, checking every result.

    importing.py [--runs 3] [--depth 256] [JOB ...]

The values are real ones (see real.py), tiled to DEPTH x 1024 x 1024: nuclei for TIFF and HDF5, and air
temperatures, half as deep, for NetCDF. The script reads slabs with the format's library while tensorstore
encodes the last one, with blosc and zstd 1. Both sides write the same chunks and shards to a RAM disk, and
take turns. A ratio is the script's best run over zshard's. The exit status is 1 if one misses its target.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import netCDF4
import numpy as np
import tensorstore
import tifffile
import zarr
from real import CODECS, load

import zshard

LAYOUT = {"chunks": (32, 64, 64), "shards": (32, 512, 512)}
SLAB = LAYOUT["shards"][0]
Slabs = Callable[[], Iterator[np.ndarray]]


def tiff(values: np.ndarray, folder: Path, compression: str | None) -> tuple[str, Slabs]:
    tifffile.imwrite(folder / "in.tif", values, compression=compression, photometric="minisblack")

    def slabs() -> Iterator[np.ndarray]:
        with tifffile.TiffFile(folder / "in.tif") as file:
            for z in range(0, len(values), SLAB):
                yield file.asarray(key=slice(z, z + SLAB), maxworkers=os.cpu_count())

    return str(folder / "in.tif"), slabs


def hdf5(values: np.ndarray, folder: Path) -> tuple[str, Slabs]:
    with h5py.File(folder / "in.h5", "w") as file:
        file.create_dataset("raw", data=values, chunks=(16, 128, 128), compression="gzip", shuffle=True)

    def slabs() -> Iterator[np.ndarray]:
        with h5py.File(folder / "in.h5") as file:
            yield from (file["raw"][z : z + SLAB] for z in range(0, len(values), SLAB))

    return f"{folder}/in.h5:/raw", slabs


def netcdf(values: np.ndarray, folder: Path) -> tuple[str, Slabs]:
    names, axes = [folder / f"in{z}.nc" for z in range(0, len(values), SLAB)], ("time", "lat", "lon")
    for number, name in enumerate(names):
        with netCDF4.Dataset(name, "w") as file:
            for axis, length in zip(axes, (None, *values.shape[1:]), strict=True):
                file.createDimension(axis, length)
            file.createVariable("air", values.dtype, axes, "zlib")[:] = values[number * SLAB :][:SLAB]

    def slabs() -> Iterator[np.ndarray]:
        for name in names:
            with netCDF4.Dataset(name) as file:
                file.set_auto_mask(False)
                yield file["air"][:]

    return f"{folder}/in*.nc:/air", slabs


class Job(NamedTuple):
    data: str
    save: Callable[[np.ndarray, Path], tuple[str, Slabs]]
    target: float | None = None
    concat: str | None = None


JOBS = {
    "tiff": Job("nuclei", partial(tiff, compression="zlib"), 1.5),
    "tiff-lzw": Job("nuclei", partial(tiff, compression="lzw")),
    "tiff-plain": Job("nuclei", partial(tiff, compression=None)),
    "hdf5": Job("nuclei", hdf5, 2),
    "netcdf": Job("air", netcdf, concat="time"),
}


def peer_open(path: Path) -> tensorstore.TensorStore:
    context = tensorstore.Context({"file_io_sync": False})
    return tensorstore.open({"driver": "zarr3", "kvstore": f"file://{path}"}, context=context).result()


def script(slabs: Slabs, like: np.ndarray, path: Path) -> None:
    zarr.create_array(path, shape=like.shape, dtype=like.dtype, compressors=CODECS["tuned"], **LAYOUT)
    target, pending = peer_open(path), None
    for number, slab in enumerate(slabs()):
        if pending is not None:
            pending.result()
        region = target[number * SLAB : number * SLAB + len(slab)]
        pending = region.write(slab, can_reference_source_data_indefinitely=True)
    pending.result()


def trial(side: Callable[[Path], object], values: np.ndarray, path: Path) -> tuple[float, int]:
    """Seconds, and bytes stored."""
    shutil.rmtree(path, ignore_errors=True)
    start = time.perf_counter()
    side(path)
    seconds = time.perf_counter() - start
    assert np.array_equal(peer_open(path).read().result(), values), "wrong result"
    return seconds, sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def measure(name: str, depth: int, runs: int) -> bool:
    job = JOBS[name]
    sample = np.asarray(load(job.data))
    shape = (2 * depth // sample.itemsize, 1024, 1024)
    sample = sample[tuple(map(slice, shape))]
    values = np.pad(sample, [(0, full - own) for full, own in zip(shape, sample.shape, strict=True)], "wrap")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        source, slabs = job.save(values, Path(folder))
        ours = partial(zshard.convert, source, concat=job.concat, sync=False, **LAYOUT)
        sides = [partial(script, slabs, values), ours]
        results = [[trial(side, values, Path(folder, "out")) for side in sides] for _ in range(runs)]
    (theirs, their_bytes), (seconds, our_bytes) = np.min(results, axis=0)
    is_met = job.target is None or theirs / seconds >= job.target
    print(
        f"{name:11} script {theirs:5.2f} s {their_bytes / 1e6:4.0f} MB   zshard {seconds:5.2f} s "
        f"{our_bytes / 1e6:4.0f} MB   {theirs / seconds:.2f} times as fast{'' if is_met else '  MISSED'}",
        flush=True,
    )
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--depth", type=int, default=256, help="a multiple of 64")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    verdicts = [measure(name, args.depth, args.runs) for name in args.jobs or JOBS]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
