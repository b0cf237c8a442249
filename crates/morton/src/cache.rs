//! The process's shared tables.

use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwapOption;
use lru::LruCache;

use crate::{Result, Table};

const MAX_TABLES: usize = 16;
const MAX_BYTES: usize = 64 << 20;

/// The lock and the process that made it. A forked child makes its own, because the parent's may be held by
/// a thread that the child does not have.
static CACHE: ArcSwapOption<(u32, Mutex<Cache>)> = ArcSwapOption::const_empty();

/// The shared table of a grid, built if it is not in the cache.
///
/// The cache keeps the 16 tables used last, within 64 MiB. A larger table is built on every call.
pub fn table(shape: &[usize]) -> Result<Arc<Table>> {
    if let Some(table) = with_cache(|cache| cache.tables.get(shape).cloned()) {
        return Ok(table);
    }
    // Built outside the lock, so that a large table does not hold up other threads.
    let table = Arc::new(Table::new(shape)?);
    with_cache(|cache| cache.insert(&table));
    Ok(table)
}

/// Empties the cache. Tables that are in use stay valid.
pub fn clear_cache() {
    CACHE.store(None);
}

fn with_cache<R>(action: impl FnOnce(&mut Cache) -> R) -> R {
    let process = std::process::id();
    let shared = CACHE.load_full().filter(|shared| shared.0 == process).unwrap_or_else(|| {
        let fresh = Arc::new((process, Mutex::new(Cache::new(MAX_BYTES))));
        CACHE.store(Some(Arc::clone(&fresh)));
        fresh
    });
    action(&mut shared.1.lock().unwrap_or_else(PoisonError::into_inner))
}

struct Cache {
    tables: LruCache<Box<[usize]>, Arc<Table>>,
    max_bytes: usize,
}

impl Cache {
    fn new(max_bytes: usize) -> Self {
        Self { tables: LruCache::unbounded(), max_bytes }
    }

    fn insert(&mut self, table: &Arc<Table>) {
        if table.bytes() > self.max_bytes {
            return;
        }
        self.tables.put(table.grid().shape().into(), Arc::clone(table));
        while self.tables.len() > MAX_TABLES || self.bytes() > self.max_bytes {
            self.tables.pop_lru();
        }
    }

    fn bytes(&self) -> usize {
        self.tables.iter().map(|(_, table)| table.bytes()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn insert(cache: &mut Cache, cells: usize) {
        cache.insert(&Arc::new(Table::new(&[cells]).unwrap()));
    }

    #[test]
    fn thousands_of_shapes_keep_sixteen_tables() {
        let mut cache = Cache::new(MAX_BYTES);
        (0..2000).for_each(|cells| insert(&mut cache, cells));
        assert_eq!(cache.tables.len(), 16);
        assert!(cache.tables.contains(&[1984][..]));
    }

    #[test]
    fn bytes_are_bounded_and_an_oversized_table_evicts_nothing() {
        let mut cache = Cache::new(20_000);
        [1000, 1001, 1002, 5000].into_iter().for_each(|cells| insert(&mut cache, cells));
        let kept: Vec<_> = cache.tables.iter().map(|(shape, _)| shape[0]).collect();
        assert_eq!(kept, [1002, 1001]);
    }

    // One test, because its steps share the process's cache.
    #[test]
    fn tables_are_shared_until_a_clear_or_a_fork() {
        let first = table(&[4, 5]).unwrap();
        assert!(Arc::ptr_eq(&first, &table(&[4, 5]).unwrap()));
        clear_cache();
        assert!(!Arc::ptr_eq(&first, &table(&[4, 5]).unwrap()));

        // What a child sees if it was forked while another thread held the lock.
        let parents = Arc::new((std::process::id() + 1, Mutex::new(Cache::new(MAX_BYTES))));
        let _held = parents.1.lock().unwrap();
        CACHE.store(Some(Arc::clone(&parents)));
        assert!(Arc::ptr_eq(&table(&[4, 5]).unwrap(), &table(&[4, 5]).unwrap()));
    }
}
