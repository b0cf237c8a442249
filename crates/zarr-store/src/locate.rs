use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Error, FileStore, Result, Store};

/// Opens the store at a path or URL.
pub fn open(location: &str, options: &[(String, String)]) -> Result<Arc<dyn Store>> {
    if let Some((name, _)) = options.first() {
        return Err(Error::Invalid(format!("unknown storage option {name:?}: local stores take none")));
    }
    let path = match location.split_once("://") {
        None => PathBuf::from(location),
        Some(("file", path)) => {
            OsString::from_vec(percent_encoding::percent_decode_str(path).collect()).into()
        }
        Some((scheme, _)) => return Err(Error::unsupported(scheme, "unknown URL scheme")),
    };
    Ok(Arc::new(FileStore::new(path)))
}
