//! Keeps an array in a key-value database, through a store written outside the library.
//!
//! `cargo run --example custom_store`

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use zshard::ndarray::{Array2, arr0};
use zshard::store::{self, Blob, BufferedUpdate, KeyLocks, Object, Store, Update};
use zshard::{Array, ArrayBuilder, DataType, Location, Options};

/// Stands in for anything that can get, set, delete and list.
#[derive(Debug, Default)]
struct Database {
    rows: Mutex<BTreeMap<String, Vec<u8>>>,
    locks: KeyLocks,
}

impl Database {
    fn rows(&self) -> MutexGuard<'_, BTreeMap<String, Vec<u8>>> {
        self.rows.lock().expect("nothing panics while holding the rows")
    }
}

impl Store for Database {
    /// This fetches the whole value. To read by range, return an `Object` of your own.
    fn open(&self, key: &str) -> store::Result<Option<Arc<dyn Object>>> {
        Ok(self.rows().get(key).map(|value| Arc::new(Blob::new(value.clone())) as _))
    }

    fn update(&self, key: &str) -> store::Result<Box<dyn Update + '_>> {
        let name = key.to_owned();
        let update = BufferedUpdate::new(self, key, move |value, _base| {
            match value {
                Some(value) => self.rows().insert(name, value),
                None => self.rows().remove(&name),
            };
            Ok(())
        });
        // The lock keeps threads that write one shard from erasing each other's chunks.
        Ok(Box::new(update.holding(self.locks.lock(key))))
    }

    fn list(&self, prefix: &str) -> store::Result<Vec<String>> {
        Ok(self.rows().keys().filter(|key| key.starts_with(prefix)).cloned().collect())
    }
}

fn main() -> zshard::Result<()> {
    let database = Arc::new(Database::default());
    let location = Location::in_store(database.clone(), "heights");
    let builder = ArrayBuilder::new(&[8, 64], DataType::UInt64).chunks(&[1, 64]).shards(&[4, 64]);
    let array = &builder.create(location.clone(), &Options::new())?;

    std::thread::scope(|scope| {
        let write = |row: u64| scope.spawn(move || array.write([row..row + 1, 0..64], &arr0(row)));
        let writers: Vec<_> = (0..8).map(write).collect();
        writers.into_iter().try_for_each(|writer| writer.join().expect("a writer panicked"))
    })?;

    let expected = Array2::from_shape_fn((8, 64), |(row, _)| row as u64);
    assert_eq!(Array::open(location, &Options::new())?.read::<u64>(..)?, expected.into_dyn());
    println!("Eight threads wrote a row each. The database holds:");
    for (key, value) in database.rows().iter() {
        println!("  {key}: {} bytes", value.len());
    }
    Ok(())
}
