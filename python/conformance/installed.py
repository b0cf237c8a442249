"""A whole job on an installed package: a TIFF becomes an OME-Zarr image, which feeds the loader.

It needs only `zshard[tiff]`, and runs on every system that gets a wheel.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile

import zshard


def main() -> None:
    volume = np.random.default_rng(0).poisson(900, (40, 300, 300)).astype("uint16")
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "stack.tif"), Path(folder, "stack.ome.zarr")
        tifffile.imwrite(source, volume, compression="zlib", imagej=True, metadata={"axes": "ZYX"})
        subprocess.run([sys.executable, "-m", "zshard", "convert", source, target], check=True)
        levels, crops = zshard.open_image(target).levels, 0
        assert len(levels) > 1
        for batch in zshard.Loader([levels[0]], crop=(16, 16, 16), batch_size=4, samples=32):
            for crop, origin in zip(batch.data[0], batch.origins, strict=True):
                assert np.array_equal(crop, volume[tuple(slice(at, at + 16) for at in origin)])
                crops += 1
        assert crops == 32
    print(f"zshard {zshard.__version__} made {len(levels)} levels, and loaded {crops} crops")


if __name__ == "__main__":
    main()
