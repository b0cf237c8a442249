//! The lock file, which is also where a key's next value is written.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::folders::{NewFolders, unless_absent};
use super::sys;
use crate::key::LOCK_SUFFIX;

/// A folder that vanishes this often was not lost to a race: it is behind a dangling link.
const MAX_FOLDER_ATTEMPTS: u32 = 100;

/// A held lock. Dropping it removes the file, unless that has become the key.
#[derive(Debug)]
pub(super) struct LockFile {
    pub(super) file: File,
    path: PathBuf,
    /// Whether `path` names `file`. Only then is the name ours to remove.
    is_named: bool,
}

impl LockFile {
    /// Waits for the lock on `target`, making folders as needed. The file is empty.
    pub(super) fn acquire(target: &Path, folders: &mut NewFolders) -> io::Result<Self> {
        let path = lock_path(target);
        loop {
            let file = create(&path, folders)?;
            if let Err(error) = sys::lock(&file) {
                // Where locks do not work, nobody can be holding the file.
                if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EOPNOTSUPP | libc::EINVAL)) {
                    let _ = fs::remove_file(&path);
                }
                return Err(error);
            }
            let mut lock = Self { file, path: path.clone(), is_named: false };
            match lock.claim()? {
                None => continue,
                Some(0) => {}
                // A killed writer's bytes.
                Some(_) => lock.file.set_len(0)?,
            }
            return Ok(lock);
        }
    }

    /// Removes the lock file at `path` if no writer holds it, and returns its size.
    pub(super) fn sweep(path: PathBuf) -> io::Result<u64> {
        let Some(file) = unless_absent(options().open(&path))? else { return Ok(0) };
        if !sys::try_lock(&file)? {
            return Ok(0);
        }
        Ok(Self { file, path, is_named: false }.claim()?.unwrap_or(0))
    }

    pub(super) fn is_held(target: &Path) -> io::Result<bool> {
        unless_absent(options().write(false).open(lock_path(target)))?
            .map_or(Ok(false), |file| sys::is_locked(&file))
    }

    /// The locked file's size, or `None` if the last holder renamed or removed it while we waited.
    fn claim(&mut self) -> io::Result<Option<u64>> {
        let (held, named) = (self.file.metadata()?, unless_absent(fs::symlink_metadata(&self.path))?);
        self.is_named = named.is_some_and(|named| (named.dev(), named.ino()) == (held.dev(), held.ino()));
        Ok(self.is_named.then_some(held.len()))
    }

    /// Makes the file the value of `target`.
    pub(super) fn rename(&mut self, target: &Path) -> io::Result<()> {
        fs::rename(&self.path, target)?;
        self.is_named = false;
        Ok(())
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        if self.is_named {
            let _ = fs::remove_file(&self.path);
        }
        // Closing would not do: a forked child may have a copy of the descriptor.
        let _ = sys::unlock(&self.file);
    }
}

fn lock_path(target: &Path) -> PathBuf {
    let mut path = target.as_os_str().to_owned();
    path.push(LOCK_SUFFIX);
    path.into()
}

fn options() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

fn create(path: &Path, folders: &mut NewFolders) -> io::Result<File> {
    let open = || options().create(true).open(path);
    for _ in 0..MAX_FOLDER_ATTEMPTS {
        match (open(), path.parent()) {
            (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => folders.make(folder)?,
            (result, _) => return result,
        }
    }
    open()
}
