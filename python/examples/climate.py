"""Appends a day at a time to a climate dataset with xarray, then opens it lazily.

One line sends xarray's writes through zshard. Each append adds a chunk to the month's shard.
"""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
import zarr

LATITUDES, LONGITUDES = np.arange(-88.0, 90, 4), np.arange(0.0, 360, 4)


def weather(day: int) -> xr.Dataset:
    """Warm at the equator, and a tenth of a degree warmer each day."""
    field = 250 + 50 * np.cos(np.radians(LATITUDES))[:, None] + np.zeros_like(LONGITUDES) + day / 10
    return xr.Dataset(
        {"temperature": (("time", "lat", "lon"), field[None].astype("float32"), {"units": "K"})},
        {
            "time": [np.datetime64("2020-01-01", "ns") + np.timedelta64(day, "D")],
            "lat": LATITUDES,
            "lon": LONGITUDES,
        },
    )


def main(folder: Path) -> None:
    zarr.config.set({"codec_pipeline.path": "zshard.pipeline.Pipeline"})
    path = folder / "climate.zarr"
    encoding = {"temperature": {"chunks": (1, 45, 90), "shards": (32, 45, 90)}, "time": {"chunks": (4096,)}}
    weather(0).to_zarr(path, encoding=encoding, consolidated=False)
    for day in range(1, 10):
        weather(day).to_zarr(path, append_dim="time", consolidated=False)

    dataset = xr.open_dataset(path, engine="zshard")
    equator = dataset.temperature.sel(lat=0, time=slice("2020-01-04", None)).mean()
    print(f"{dataset.sizes['time']} days; since 4 January the equator averages {equator.item():.1f} K")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
