"""Feeds random crops to a training loop, stops in mid-epoch, and goes on from a checkpoint.

`pytorch/train.py` trains a real model in the same way.
"""

import itertools
import json
import tempfile
from pathlib import Path

import numpy as np

import zshard

IMAGES, EDGE, CROP, BATCH, SAMPLES = 200, 64, 32, 16, 320


def make_loader(path: Path) -> zshard.Loader:
    """Crops of one image each, as floats."""
    return zshard.Loader([zshard.open_array(path)], (1, CROP, CROP), BATCH, samples=SAMPLES, dtype="float32")


def step(batch: zshard.loader.Batch) -> int:
    """Stands in for training: counts the crops that hold their image's number."""
    (crops,) = batch.data
    return int((crops.mean(axis=(1, 2, 3)) == batch.origins[:, 0]).sum())


def main(path: Path) -> None:
    pixels = np.broadcast_to(np.arange(IMAGES, dtype="uint8")[:, None, None], (IMAGES, EDGE, EDGE))
    zshard.create(path, data=pixels, chunks=(1, EDGE, EDGE), shards=(50, EDGE, EDGE))

    loader = make_loader(path)
    right = sum(step(batch) for batch in itertools.islice(loader, 7))
    checkpoint = json.dumps(loader.state_dict())

    loader = make_loader(path)
    loader.load_state_dict(json.loads(checkpoint))
    right += sum(step(batch) for batch in loader)
    print(f"{right} of {SAMPLES} crops match their labels")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "images.zarr"))
