//! An object as a stream, for libraries that want one.

use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;

use crate::{Error, Object, Result};

/// Each read of the object is at least this long, since it may be a request.
const WINDOW_BYTES: u64 = 1 << 20;

/// Reads a range of an object. Positions count from the start of the object.
pub(super) struct Reader<'a> {
    object: &'a dyn Object,
    range: Range<u64>,
    position: u64,
    window: Vec<u8>,
    window_start: u64,
    /// The store's own error, which the library would report as a damaged archive.
    failure: Option<Error>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(object: &'a dyn Object, range: Range<u64>) -> Self {
        Self { object, position: range.start, range, window: Vec::new(), window_start: 0, failure: None }
    }

    /// Fails if any read of the object did.
    pub(super) fn check(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

impl BufRead for Reader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.range.end {
            return Ok(&[]);
        }
        if !(self.window_start..self.window_start + self.window.len() as u64).contains(&self.position) {
            // Near the end, the window reaches back: that is where an archive's directory is.
            self.window_start =
                self.position.min(self.range.end.saturating_sub(WINDOW_BYTES)).max(self.range.start);
            self.window.clear();
            let window = self.window_start..self.range.end.min(self.window_start + WINDOW_BYTES);
            if self.failure.is_none() {
                self.failure = self.object.read_append(window, &mut self.window).err();
            }
            if self.failure.is_some() {
                return Err(io::ErrorKind::Other.into());
            }
        }
        Ok(&self.window[(self.position - self.window_start) as usize..])
    }

    fn consume(&mut self, length: usize) {
        self.position += length as u64;
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.range.end.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
