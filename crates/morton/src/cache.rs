//! The process's shared tables.
//!
//! The cache is bounded in tables and bytes, and a forked child never needs its parent's lock.

use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwapOption;

use crate::{Lru, Result, Table};

const MAX_TABLES: usize = 16;
const MAX_BYTES: usize = 64 << 20;

/// The lock and the process that made it. A forked child makes its own, because the parent's may be held by
/// a thread that the child does not have.
static CACHE: ArcSwapOption<(u32, Mutex<Cache>)> = ArcSwapOption::const_empty();

/// The shared table of a grid, built if it is not in the cache.
///
/// The cache keeps the tables used last, at most 16 and 64 MiB. A larger table is built on every call.
pub fn table(shape: &[usize]) -> Result<Arc<Table>> {
    if let Some(table) = with_cache(|cache| cache.get(shape).cloned()) {
        return Ok(table);
    }
    // Built outside the lock, so that a large table does not hold up other threads.
    let table = Arc::new(Table::new(shape)?);
    with_cache(|cache| insert(cache, &table));
    Ok(table)
}

/// Empties the cache. Tables that are in use stay valid.
pub fn clear_cache() {
    CACHE.store(None);
}

fn with_cache<R>(action: impl FnOnce(&mut Cache) -> R) -> R {
    let process = std::process::id();
    let shared = CACHE.load_full().filter(|shared| shared.0 == process).unwrap_or_else(|| {
        let fresh = Arc::new((process, Mutex::new(Cache::default())));
        CACHE.store(Some(Arc::clone(&fresh)));
        fresh
    });
    action(&mut shared.1.lock().unwrap_or_else(PoisonError::into_inner))
}

type Cache = Lru<Box<[usize]>, Arc<Table>>;

fn insert(cache: &mut Cache, table: &Arc<Table>) {
    // A least cost bounds their number too.
    let cost = table.bytes().max(MAX_BYTES / MAX_TABLES);
    cache.put(table.grid().shape().into(), Arc::clone(table), cost, MAX_BYTES);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_of_shapes_keep_sixteen_tables() {
        let mut cache = Cache::default();
        (0..2000).for_each(|cells| insert(&mut cache, &Arc::new(Table::new(&[cells]).unwrap())));
        let kept: Vec<_> = (0..2000).filter(|&cells| cache.get(&[cells][..]).is_some()).collect();
        assert_eq!(kept, Vec::from_iter(1984..2000));
    }

    // One test, because its steps share the process's cache.
    #[test]
    fn tables_are_shared_until_a_clear_or_a_fork() {
        let first = table(&[4, 5]).unwrap();
        assert!(Arc::ptr_eq(&first, &table(&[4, 5]).unwrap()));
        clear_cache();
        assert!(!Arc::ptr_eq(&first, &table(&[4, 5]).unwrap()));

        // What a child sees if it was forked while another thread held the lock.
        let parents = Arc::new((std::process::id() + 1, Mutex::new(Cache::default())));
        let _held = parents.1.lock().unwrap();
        CACHE.store(Some(Arc::clone(&parents)));
        assert!(Arc::ptr_eq(&table(&[4, 5]).unwrap(), &table(&[4, 5]).unwrap()));
    }
}
