//! The index of a sharded Zarr chunk: look-up, layout and range merging.
