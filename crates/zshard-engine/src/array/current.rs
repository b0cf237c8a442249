//! Keeps a handle from writing into an array that has been deleted or replaced.

use std::sync::Arc;

use zarr_meta::ArrayMetadata;

use super::{Array, State};
use crate::call::Origin;
use crate::{Error, Result, node};

impl Array {
    /// Checks that the stored array takes chunks as `known` describes them. Its metadata is read only if that has
    /// changed since the last check. On an object store, asking would add a request to every write.
    pub(super) fn require_current(&self, known: &ArrayMetadata) -> Result<()> {
        let State { folder, origin, checked, .. } = &*self.state;
        if *origin != Origin::Stored || !folder.store.traits().locks() {
            return Ok(());
        }
        let version = folder.store.open(&node::array_key(folder, known))?.and_then(|object| object.version());
        if version.is_none() || version.as_ref() != checked.load().as_deref() {
            self.require_alike(known, &node::load_array(folder)?)?;
            checked.store(version.map(Arc::new));
        }
        Ok(())
    }

    /// Refuses a `stored` array that differs from the `known` one in more than its shape and attributes.
    pub(super) fn require_alike(&self, known: &ArrayMetadata, stored: &ArrayMetadata) -> Result<()> {
        if known.stores_like(stored) {
            return Ok(());
        }
        Err(Error::InvalidArgument(format!(
            "{} has been replaced by an array with another type, fill value, chunks or codecs: \
             open it again, or refresh this handle outside a batch",
            self.location()
        )))
    }
}
