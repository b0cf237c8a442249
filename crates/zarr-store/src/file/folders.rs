//! Listing, making, removing and syncing folders.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::platform::{self, unless_absent};

/// The names in `folder`; those of folders, and of links to them, end in `/`.
///
/// A name that is not UTF-8 cannot be a key. Such a file is left out, but a folder may hold a whole array.
pub(super) fn names(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in unless_absent(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let Some(kind) = unless_absent(entry.file_type())? else { continue };
        let is_folder = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
        match entry.file_name().into_string() {
            Ok(name) => names.push(if is_folder { name + "/" } else { name }),
            Err(name) if is_folder => {
                let cause = format!("the name of the folder {name:?} is not UTF-8: rename it");
                return Err(io::Error::new(ErrorKind::InvalidData, cause));
            }
            Err(_) => {}
        }
    }
    Ok(names)
}

/// Every file below `folder`, each as `prefix` and its path from there.
pub(super) fn walk(folder: &Path, prefix: &str) -> io::Result<Vec<String>> {
    fn visit(
        folder: &Path,
        prefix: &str,
        above: &mut Vec<(u64, u64)>,
        files: &mut Vec<String>,
    ) -> io::Result<()> {
        let Some(status) = unless_absent(platform::status_at(folder))? else { return Ok(()) };
        // A link back to a folder above would be followed for ever.
        if above.contains(&status.identity) {
            return Ok(());
        }
        above.push(status.identity);
        for name in names(folder)? {
            let key = format!("{prefix}{name}");
            if name.ends_with('/') {
                visit(&folder.join(name), &key, above, files)?;
            } else {
                files.push(key);
            }
        }
        above.pop();
        Ok(())
    }
    let mut files = Vec::new();
    visit(folder, prefix, &mut Vec::new(), &mut files)?;
    Ok(files)
}

/// Removes everything in `folder`. Links are removed, not followed.
pub(super) fn empty(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let remove = if entry.file_type()?.is_dir() { fs::remove_dir_all } else { fs::remove_file };
        unless_absent(remove(entry.path()))?;
    }
    Ok(())
}

/// Flushes the names in `folder`, if it is there and its file system can.
pub(super) fn sync(folder: &Path) -> io::Result<()> {
    match unless_absent(platform::flush_folder(folder)) {
        Err(error) if platform::is_unsupported(&error) => Ok(()),
        result => result.map(drop),
    }
}

/// The folders made for one update, outermost first. Unless kept, those still empty go again on drop.
#[derive(Debug, Default)]
pub(super) struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    /// Makes `folder` and what is missing above it.
    pub(super) fn make(&mut self, folder: &Path) -> io::Result<()> {
        let missing: Vec<&Path> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
        for folder in missing.into_iter().rev() {
            match fs::create_dir(folder) {
                Ok(()) => self.0.push(folder.to_owned()),
                // Another writer made it, or removed its parent: the caller tries again.
                Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Flushes the names of `root` and the folders above it, where they are new.
    pub(super) fn sync_down_to(&self, root: &Path) -> io::Result<()> {
        self.0.iter().filter(|new| root.starts_with(new)).filter_map(|new| new.parent()).try_for_each(sync)
    }

    pub(super) fn keep(&mut self) {
        self.0.clear();
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        // It stops at the first that another writer is using.
        let _ = self.0.iter().rev().try_for_each(fs::remove_dir);
    }
}
