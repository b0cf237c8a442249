//! Telling whether a source has changed since a conversion began.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::bulk::chunks::{Cells, Chunks};
use crate::bulk::settle::{open_settled, settling_deadline};
use crate::{Monitor, Result};

/// A number that changes when any stored chunk does; `None` if the store cannot tell.
pub(super) fn fingerprint(array: &Chunks, cells: &Cells, monitor: Option<&Monitor>) -> Result<Option<u64>> {
    let (sum, known, deadline) = (AtomicU64::new(0), AtomicBool::new(true), settling_deadline());
    let call = array.call(monitor, false);
    cells.for_each(&call, |site| {
        if let Some(object) = call.io(|| open_settled(&*array.place.store, &site.key, deadline))? {
            let mut hasher = DefaultHasher::new();
            (&site.key, object.size(), object.version()).hash(&mut hasher);
            sum.fetch_add(hasher.finish(), Relaxed);
            known.fetch_and(object.version().is_some(), Relaxed);
        }
        Ok(())
    })?;
    Ok(known.into_inner().then(|| sum.into_inner()))
}
