//! Any bytes as a `.npy` file: open it, and read it if it is small.
#![no_main]

use std::sync::Arc;

use libfuzzer_sys::fuzz_target;
use zshard::store::{MemoryStore, Store};
use zshard::{Location, Options, Selection, ViewMut};

const MAX_BYTES: usize = 1 << 16;

fuzz_target!(|bytes: &[u8]| {
    read(bytes);
    // The same bytes as the text of a header, so that a mutation need not also fix its length.
    if let Ok(len) = u16::try_from(bytes.len()) {
        read(&[b"\x93NUMPY\x01\x00", &len.to_le_bytes()[..], bytes, &[1; 256]].concat());
    }
});

fn read(file: &[u8]) {
    let store = Arc::new(MemoryStore::new());
    store.put("x.npy", file).unwrap();
    let location = Location::in_store(store, "x.npy");
    let inspector = zshard::inspect::Inspector::open(location, &Options::new().threads(1));
    let Ok(array) = inspector.and_then(|inspector| inspector.array("")) else { return };
    let shape: Vec<usize> = array.shape().into_iter().map(|len| len as usize).collect();
    let size = array.data_type().size();
    let len = shape.iter().fold(size, |len, &edge| len.saturating_mul(edge));
    assert!(len <= file.len(), "a file of {} bytes opens as an array of {len}", file.len());
    if (1..=MAX_BYTES).contains(&len) {
        let mut out = vec![0; len];
        let view = ViewMut::new(&mut out, size, &shape).unwrap();
        array.read_into(&mut [(Selection::all(), view)]).expect("a file that opens can be read");
    }
}
