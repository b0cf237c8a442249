//! The zshard command: inspect, verify and convert Zarr datasets.
