//! Memory, file, zip and object stores for Zarr, with safe concurrent updates.
