//! Headers of `.npy` files, sound and not. The Python tests compare whole files with NumPy.

use std::sync::Arc;

use zshard::inspect::Inspector;
use zshard::store::{MemoryStore, Store};
use zshard::{Array, Location, Options, Result};

fn file(header: &str, values: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), values].concat()
}

fn open(bytes: &[u8]) -> Result<Array> {
    let store = Arc::new(MemoryStore::new());
    store.put("x.npy", bytes).unwrap();
    Inspector::open(Location::in_store(store, "x.npy"), &Options::new())?.array("")
}

#[test]
fn python_2_headers_are_read() {
    let header = "{\"shape\": (2L, 2L), u'descr': '>u2', 'fortran_order': True}\n";
    let values = open(&file(header, &[0, 1, 0, 2, 0, 3, 0, 4])).unwrap().read::<u16>(..).unwrap();
    assert_eq!(values.into_raw_vec_and_offset().0, [1, 3, 2, 4]);
}

#[test]
fn no_cut_or_changed_byte_panics() {
    let sound =
        file("{'descr': [('a\\xe9', '<i2', (2,))], 'fortran_order': False, 'shape': (1, 2), }\n", &[0; 8]);
    assert_eq!(open(&sound).unwrap().shape(), [1, 2]);
    for position in 0..sound.len() {
        assert!(open(&sound[..position]).is_err());
        for byte in *b"0'\\(,\xff" {
            _ = open(&[&sound[..position], &[byte], &sound[position + 1..]].concat());
        }
    }
}

#[test]
fn snapshot_of_refusals() {
    let header = |descr: &str, shape: &str| {
        file(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), &[0; 8])
    };
    let files = [
        b"PK\x03\x04".to_vec(),
        b"\x93NUMPY\x04\x00\0\0\0\0".to_vec(),
        b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(),
        b"\x93NUMPY\x01\x00\xff\x00{".to_vec(),
        header("'|O'", "(1,)"),
        header("'<f16'", "(1,)"),
        header("__import__('os')", "(1,)"),
        header(&"[".repeat(50_000), "(1,)"),
        header("'<u2'", "(-1,)"),
        header("'<u2'", "(5,)"),
        header("'<u2'", "(4294967296, 4294967296)"),
        header("'<u2'", "(18446744073709551615, 0)"),
        header("'<u2'", &format!("({})", "1,".repeat(33))),
    ];
    let messages = files.map(|bytes| open(&bytes).unwrap_err().to_string());
    insta::assert_snapshot!(messages.join("\n"));
}
