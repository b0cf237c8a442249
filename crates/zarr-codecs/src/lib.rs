//! Zarr codecs and a compiled, allocation-free pipeline.
