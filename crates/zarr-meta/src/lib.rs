//! Zarr v2 and v3 metadata, lowered to one array description.
