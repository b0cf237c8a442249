//! Allocation that fails instead of aborting. Whatever grows with a selection is allocated here.

use crate::{Error, Result};

/// An empty vector with room for `count` items.
pub(crate) fn reserve<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count).map_err(|_| Error::TooLarge)?;
    Ok(items)
}

/// As [`Iterator::collect`].
pub(crate) fn collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut items = items.into_iter();
    let mut all = reserve(items.size_hint().0)?;
    loop {
        let room = all.capacity() - all.len();
        all.extend(items.by_ref().take(room));
        let Some(next) = (all.len() == all.capacity()).then(|| items.next()).flatten() else {
            return Ok(all);
        };
        all.try_reserve(1).map_err(|_| Error::TooLarge)?;
        all.push(next);
    }
}
