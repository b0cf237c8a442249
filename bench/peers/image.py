#!/usr/bin/env python3
"""Time an OME-Zarr pyramid with zshard, a tensorstore script and ngff-zarr, checking every result.

    image.py [--runs 3] [--depth 256]

The volume is the real stack of nuclei that `real.py` credits, tiled to DEPTH x 1024 x 1024. All make four
levels in the same chunks and shards on a RAM disk, average cells of 2 x 2 x 2, and take turns. The peers
write blosc with byte shuffle and zstd 1. The exit status is 1 unless zshard is twice as fast as the better
peer, in at most 10% more bytes.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import ngff_zarr
import numpy as np
import tensorstore
import zarr
from real import load
from zarr.codecs import BloscCodec

import zshard

CHUNKS, SHARDS, LEVELS = (32, 64, 64), (32, 512, 512), 4
CODEC = BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
SPEED_UP, SIZE = 2, 1.1


def with_zshard(path: Path, data: np.ndarray) -> None:
    zshard.create_image(path, data=data, levels=LEVELS, chunks=CHUNKS, shards=SHARDS, sync=False)


def with_tensorstore(path: Path, data: np.ndarray) -> None:
    """It writes no OME-Zarr metadata."""
    level, context = tensorstore.array(data, copy=False), tensorstore.Context({"file_io_sync": False})
    for number in range(LEVELS):
        if number:
            level = tensorstore.array(
                tensorstore.downsample(level, [2] * 3, "mean").read().result(), copy=False
            )
        at = path / str(number)
        zarr.create_array(
            at, shape=level.shape, dtype=data.dtype, chunks=CHUNKS, shards=SHARDS, compressors=CODEC
        )
        target = tensorstore.open({"driver": "zarr3", "kvstore": f"file://{at}"}, context=context).result()
        target.write(level, can_reference_source_data_indefinitely=True).result()


def with_ngff_zarr(path: Path, data: np.ndarray) -> None:
    """Its default method is a Gaussian, which is other and more work."""
    factors = [dict.fromkeys("zyx", 2**number) for number in range(1, LEVELS)]
    image = ngff_zarr.to_ngff_image(data, dims=tuple("zyx"))
    levels = ngff_zarr.to_multiscales(image, factors, ngff_zarr.Methods.ITKWASM_BIN_SHRINK, chunks=CHUNKS)
    per_shard = tuple(shard // chunk for shard, chunk in zip(SHARDS, CHUNKS, strict=True))
    ngff_zarr.to_ngff_zarr(str(path), levels, version="0.5", chunks_per_shard=per_shard, compressors=[CODEC])


WRITERS = {"zshard": with_zshard, "tensorstore": with_tensorstore, "ngff-zarr": with_ngff_zarr}


def check(path: Path, data: np.ndarray) -> None:
    documents = (zarr.open(file.parent, mode="r") for file in path.rglob("zarr.json"))
    levels = sorted(
        (node for node in documents if isinstance(node, zarr.Array)), key=lambda level: -level.size
    )
    assert len(levels) == LEVELS
    assert np.array_equal(levels[0][...], data)
    # Each of three steps may round.
    assert abs(levels[-1][...] - data.reshape(-1, 8, 128, 8, 128, 8).mean(axis=(1, 3, 5))).max() <= 1.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--depth", type=int, default=256, help="a multiple of 8")
    args = parser.parse_args()
    stack, shape = load("nuclei"), (args.depth, 1024, 1024)
    data = np.tile(stack, -(-np.array(shape) // stack.shape))[tuple(map(slice, shape))].copy()

    times, sizes = {name: [] for name in WRITERS}, {}
    with tempfile.TemporaryDirectory(dir="/dev/shm" if sys.platform == "linux" else None) as folder:
        path = Path(folder) / "image.ome.zarr"
        for _ in range(args.runs):
            for name, write in WRITERS.items():
                start = time.perf_counter()
                write(path, data)
                times[name].append(time.perf_counter() - start)
                check(path, data)
                sizes[name] = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
                shutil.rmtree(path)
    best = {name: min(seconds) for name, seconds in times.items()}
    for name, seconds in best.items():
        print(f"{name:12} {seconds:6.2f} s {seconds / best['zshard']:6.1f} x {sizes[name] / 2**20:7.1f} MiB")
    peer = min(WRITERS.keys() - {"zshard"}, key=best.get)
    sys.exit(best[peer] < SPEED_UP * best["zshard"] or sizes["zshard"] > SIZE * sizes[peer])


if __name__ == "__main__":
    main()
