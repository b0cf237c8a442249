//! A fast and safe engine for sharded Zarr arrays.
