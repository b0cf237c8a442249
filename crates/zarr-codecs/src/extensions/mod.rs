//! The steps of the codecs that extend Zarr v3, and of numcodecs' rarer ones.

pub(crate) mod base64;
pub(crate) mod categorize;
pub(crate) mod convert;
pub(crate) mod jenkins;
pub(crate) mod netcdf_shuffle;
pub(crate) mod packbits;
pub(crate) mod reshape;
pub(crate) mod spare_bits;
