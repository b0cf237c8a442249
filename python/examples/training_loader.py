"""Feeds random crops to a training loop from forked workers, as PyTorch's data loader does.

The array is opened, and used, before the fork. The workers go on using the same handle.
"""

import multiprocessing
import tempfile
from pathlib import Path

import numpy as np

import zshard

IMAGES, EDGE, CROP, BATCH = 200, 64, 32, 16

images: zshard.Array


def load(step: int) -> tuple[np.ndarray, np.ndarray]:
    """One batch of crops, and their labels."""
    random = np.random.default_rng(step)
    labels = random.integers(IMAGES, size=BATCH)
    corners = random.integers(EDGE - CROP + 1, size=(BATCH, 2))
    # One call plans the whole batch, so each shard is opened once.
    boxes = [np.s_[i, y : y + CROP, x : x + CROP] for i, (y, x) in zip(labels, corners, strict=True)]
    return np.stack(images.read_many(boxes)), labels


def main(folder: Path) -> None:
    global images
    # Every pixel of an image holds the image's number, which stands in for its label.
    pixels = np.broadcast_to(np.arange(IMAGES, dtype="uint8")[:, None, None], (IMAGES, EDGE, EDGE))
    zshard.create(folder / "images.zarr", data=pixels, chunks=(1, EDGE, EDGE), shards=(50, EDGE, EDGE))

    # The workers are the parallelism, so each needs only one thread.
    images = zshard.open_array(folder / "images.zarr", threads=1)
    load(0)
    with multiprocessing.get_context("fork").Pool(2) as workers:
        batches = workers.imap(load, range(20))
        right = sum(int((crops.mean(axis=(1, 2)) == labels).sum()) for crops, labels in batches)
    print(f"{right} of {20 * BATCH} crops match their labels")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
