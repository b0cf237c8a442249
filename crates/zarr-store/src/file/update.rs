//! Replacing a file under its lock.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

#[cfg(target_os = "linux")]
use super::append::Appender;
use super::folders::{NewFolders, unless_absent};
use super::lock::LockFile;
use super::object::FileObject;
use super::output::Output;
use super::sys;
use crate::store::{check_head, copy_source};
use crate::{Error, Object, Result, Update};

/// Freeing a replaced file of this size takes milliseconds, which the writer need not wait for.
const SLOW_TO_FREE: u64 = 32 << 20;

pub(super) struct FileUpdate<'a> {
    // Dropped in this order: the folders can go only once the lock file has.
    lock: LockFile,
    folders: NewFolders,
    root: &'a Path,
    path: PathBuf,
    key: String,
    output: Output,
    /// The outer `None` means that it has not been looked for.
    current: Option<Option<Arc<FileObject>>>,
    #[cfg(target_os = "linux")]
    appender: Option<Appender>,
}

impl<'a> FileUpdate<'a> {
    pub(super) fn begin(root: &'a Path, path: PathBuf, key: &str) -> Result<Self> {
        let (lock, folders) = LockFile::acquire(&path, key)?;
        Ok(Self {
            lock,
            folders,
            root,
            path,
            key: key.to_owned(),
            output: Output::default(),
            current: None,
            #[cfg(target_os = "linux")]
            appender: None,
        })
    }

    fn load_current(&mut self) -> Result<()> {
        if self.current.is_none() {
            self.current = Some(FileObject::open(&self.path, &self.key)?.map(Arc::new));
        }
        Ok(())
    }

    fn publish(&mut self, sync: bool) -> io::Result<()> {
        // tensorstore tells versions apart by inode and time. Inodes are reused and the kernel's file clock
        // is coarse, so set a fine time. It fails only on a lock file left by another user.
        let _ = self.lock.file.set_modified(SystemTime::now());
        if sync {
            sys::flush(&self.lock.file, File::sync_data)?;
            self.folders.sync_down_to(self.root)?;
        }
        self.lock.rename(&self.path)?;
        self.folders.keep();
        Ok(())
    }
}

impl Update for FileUpdate<'_> {
    fn current(&mut self) -> Result<Option<Arc<dyn Object>>> {
        self.load_current()?;
        Ok(self.current.clone().flatten().map(|object| object as _))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.output.write((&self.lock.file, &self.key), bytes)
    }

    fn copy(&mut self, range: Range<u64>) -> Result<()> {
        self.load_current()?;
        let old = copy_source(&self.key, self.current.as_ref().and_then(Option::as_deref), &range)?;
        self.output.copy((&self.lock.file, &self.key), old, range)
    }

    fn write_head(&mut self, bytes: &[u8]) -> Result<()> {
        check_head(&self.key, bytes, self.output.len())?;
        self.output.flush((&self.lock.file, &self.key))?;
        self.lock.file.write_all_at(bytes, 0).map_err(|error| Error::io(&self.key, error))
    }

    fn commit(mut self: Box<Self>, sync: bool) -> Result<()> {
        self.output.flush((&self.lock.file, &self.key))?;
        self.publish(sync).map_err(|error| Error::io(&self.key, error))?;
        if let Some(old) = self.current.take().flatten().filter(|old| old.size() >= SLOW_TO_FREE) {
            close_in_background(old);
        }
        Ok(())
    }

    fn delete(self: Box<Self>) -> Result<()> {
        unless_absent(fs::remove_file(&self.path)).map(drop).map_err(|error| Error::io(&self.key, error))
    }

    #[cfg(target_os = "linux")]
    fn append_offset(&mut self) -> Result<Option<u64>> {
        self.load_current()?;
        let old = self.current.as_ref().and_then(Option::as_deref);
        self.appender = old.and_then(|old| Appender::open(&self.path, old));
        Ok(self.appender.as_ref().map(Appender::offset))
    }

    #[cfg(target_os = "linux")]
    fn append(&mut self, chunks: &[u8], index: &[u8], sync: bool) -> Result<bool> {
        let Some(appender) = self.appender.take() else { return Ok(false) };
        appender.append(chunks, index, sync).map_err(|error| Error::io(&self.key, error))
    }
}

/// Whoever closes a replaced file last pays for freeing it. Without a thread to spare, that is the caller.
fn close_in_background(old: Arc<FileObject>) {
    let _ = std::thread::Builder::new().name("zarr-close".to_owned()).spawn(move || {
        // The caller may still be reading it, through what `current` returned.
        for _ in 0..50 {
            if Arc::strong_count(&old) == 1 {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    });
}
