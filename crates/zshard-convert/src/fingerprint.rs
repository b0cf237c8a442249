//! Telling whether a source has changed since a conversion began.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use zshard_engine::call::Access;
use zshard_engine::{Monitor, Result};
use zshard_source::chunks::{Cells, Chunks};
use zshard_source::settle::{open_settled, settling_deadline};

/// A number that changes when any stored chunk does; `None` if the store cannot tell.
pub(super) fn fingerprint(array: &Chunks, cells: &Cells, monitor: Option<&Monitor>) -> Result<Option<u64>> {
    let (sum, known, deadline) = (AtomicU64::new(0), AtomicBool::new(true), settling_deadline());
    let call = array.call(monitor, Access::Read);
    cells.for_each(&call, |address| {
        if let Some(object) = call.io(|| open_settled(&*array.folder.store, &address.key, deadline))? {
            let mut hasher = DefaultHasher::new();
            (&address.key, object.size(), object.version()).hash(&mut hasher);
            sum.fetch_add(hasher.finish(), Relaxed);
            known.fetch_and(object.version().is_some(), Relaxed);
        }
        Ok(())
    })?;
    Ok(known.into_inner().then(|| sum.into_inner()))
}
