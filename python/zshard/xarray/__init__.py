"""xarray in both directions: `xarray.open_dataset(path, engine="zshard")` reads, and `to_zarr` writes."""

from zshard.xarray._backend import Backend
from zshard.xarray._write import to_zarr

__all__ = ["Backend", "to_zarr"]
