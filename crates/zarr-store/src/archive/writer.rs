//! Packing a store into an archive.

use std::io::{self, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::reader::Reader;
use crate::locate::open_folder_of;
use crate::{Backoff, Error, Result, Store, Update, redact};

/// Packs every key of `source` into a zip archive at the path or URL `destination`.
///
/// Entries are stored, not deflated, so that they can be read by range. The archive appears whole or not at
/// all, in place of any that is there.
pub fn write_zip(source: &dyn Store, destination: &str, options: &[(String, String)]) -> Result<()> {
    let (store, key) = open_folder_of(destination, options)?;
    let (keys, name) = (source.list("")?, redact(destination));
    let mut update = Backoff::retry(|| store.update(&key))?;
    let mut sink = Sink { update: &mut *update, failure: None };
    let packed = pack(source, &keys, &mut sink, &name);
    sink.failure.map_or(packed, Err)?;
    update.commit(true)?;
    store.sync_folders(&[key])
}

fn pack(source: &dyn Store, keys: &[String], sink: &mut Sink<'_>, name: &str) -> Result<()> {
    let mut archive = ZipWriter::new_stream(sink);
    for key in keys {
        let object = source.open(key)?.ok_or_else(|| Error::changed(key))?;
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::STORE)
            .large_file(object.size() >= u64::from(u32::MAX));
        archive.start_file(key, options).map_err(|error| Error::io(name, error))?;
        let mut reader = Reader::new(&*object, 0..object.size());
        let copied = io::copy(&mut reader, &mut archive);
        reader.check().and(copied.map_err(|error| Error::io(name, error)))?;
    }
    archive.finish().map(drop).map_err(|error| Error::io(name, error))
}

struct Sink<'a> {
    update: &'a mut (dyn Update + 'a),
    failure: Option<Error>,
}

impl Write for Sink<'_> {
    /// Only the first failure is reported: the library prints any that it meets while being dropped.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_none() {
            self.failure = self.update.write(bytes).err();
            if self.failure.is_some() {
                return Err(io::ErrorKind::Other.into());
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
