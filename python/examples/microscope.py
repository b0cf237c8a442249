"""Streams a microscope's stack to disk a plane at a time, then views it from the side.

A chunk is 16 planes deep. Inside `batch` it is encoded once, rather than once for each plane.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import zshard

DEPTH, HEIGHT, WIDTH = 64, 256, 256


def camera() -> Iterator[np.ndarray]:
    """A bright bead that comes into focus at plane 40, in noise."""
    random = np.random.default_rng(0)
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    for z in range(DEPTH):
        distance = (z - 40) ** 2 + (y - 100) ** 2 + (x - 150) ** 2
        yield (4000 * np.exp(-distance / 8) + random.poisson(100, distance.shape)).astype("uint16")


def main(folder: Path) -> None:
    stack = zshard.create(
        folder / "stack.zarr",
        shape=(DEPTH, HEIGHT, WIDTH),
        dtype="uint16",
        chunks=(16, 32, 32),
        shards=(32, 256, 256),
        dimension_names=["z", "y", "x"],
    )
    with stack.batch():
        for z, plane in enumerate(camera()):
            stack[z] = plane

    side = zshard.open_array(folder / "stack.zarr")[:, 100, :]
    z, x = np.unravel_index(side.argmax(), side.shape)
    print(f"the bead is at z={z}, x={x}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
