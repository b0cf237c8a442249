//! Finding the members of a group.

use std::io::ErrorKind;

use zarr_meta::{Consolidated, Document, NodeKind};

use super::copy::usable_consolidated;
use super::document::{is_node, read};
use crate::folder::Folder;
use crate::{Error, Location, Options, Result};

/// No real hierarchy is this deep; one that a symbolic link closes into a loop is.
pub const MAX_DEPTH: usize = 32;

/// Lists the node at `location` and all below it as they are stored, each group before its members.
///
/// The first path is empty; the others are like `a/b`. Unlike opening, this works for arrays whose type or codecs
/// are unknown: see [`Document::summary`].
pub fn describe(location: impl Into<Location>, options: &Options) -> Result<Vec<(String, Document)>> {
    Folder::new(location.into(), options)?.or_archive(|folder| all_documents(&folder))
}

/// As [`describe`], for an open folder.
pub fn all_documents(folder: &Folder) -> Result<Vec<(String, Document)>> {
    let root = read(folder)?.ok_or_else(|| folder.not_found())?;
    let mut nodes = Vec::new();
    if root.kind() == NodeKind::Group {
        let copy = usable_consolidated(folder, &root, &mut &*folder)?;
        nodes = Members { folder, copy: copy.as_ref().map(|copy| (copy, "")) }.documents()?;
    }
    nodes.insert(0, (String::new(), root));
    Ok(nodes)
}

/// The two sources of what is below a group.
pub struct Members<'a> {
    pub folder: &'a Folder,
    /// Consolidated metadata that covers the group, and the group's prefix in it.
    pub copy: Option<(&'a Consolidated, &'a str)>,
}

impl Members<'_> {
    /// The names of the children, even of those whose metadata is damaged.
    pub fn names(&self) -> Result<Vec<String>> {
        self.choose(
            |copy, prefix| {
                Ok(copied_paths(copy, prefix).filter(|path| !path.contains('/')).map(str::to_owned).collect())
            },
            || {
                let folders = folders(self.folder)?.into_iter();
                folders
                    .filter_map(|(name, child)| is_node(&child).map(|is| is.then_some(name)).transpose())
                    .collect()
            },
        )
    }

    pub fn documents(&self) -> Result<Vec<(String, Document)>> {
        let from_copy = |copy: &Consolidated, prefix: &str| {
            let entry =
                |path: &str| Ok(copy.get(&format!("{prefix}{path}"))?.map(|node| (path.to_owned(), node)));
            let nodes: zarr_meta::Result<_> =
                copied_paths(copy, prefix).filter_map(|path| entry(path).transpose()).collect();
            nodes.map_err(|error| self.folder.blame(copy.format().consolidated_key(), error))
        };
        self.choose(from_copy, || stored_documents(self.folder))
    }

    fn choose<T>(
        &self,
        from_copy: impl FnOnce(&Consolidated, &str) -> Result<T>,
        from_store: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some((copy, prefix)) = self.copy else { return from_store() };
        let use_copy = self.folder.options.use_consolidated
            || match self.folder.store.list_dir(&self.folder.prefix).map_err(Error::from) {
                Ok(_) => false,
                Err(Error::Unsupported { .. }) => true,
                Err(Error::Io { source, .. }) if source.kind() == ErrorKind::PermissionDenied => true,
                Err(error) => return Err(error),
            };
        if use_copy { from_copy(copy, prefix) } else { from_store() }
    }
}

fn copied_paths<'a>(copy: &'a Consolidated, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    copy.paths().into_iter().filter_map(move |path| path.strip_prefix(prefix))
}

/// The folders in `folder` that a node could be in, by name.
fn folders(folder: &Folder) -> Result<Vec<(String, Folder)>> {
    let entries = folder.store.list_dir(&folder.prefix)?;
    let mut names: Vec<&str> = entries.iter().filter_map(|entry| entry.strip_suffix('/')).collect();
    names.sort_unstable();
    Ok(names.into_iter().filter_map(|name| Some((name.to_owned(), folder.child(name).ok()?))).collect())
}

/// Every node below the group at `folder`, each from its own keys.
pub(super) fn stored_documents(folder: &Folder) -> Result<Vec<(String, Document)>> {
    let mut nodes = Vec::new();
    visit(folder, "", &mut nodes)?;
    Ok(nodes)
}

fn visit(folder: &Folder, prefix: &str, nodes: &mut Vec<(String, Document)>) -> Result<()> {
    if prefix.matches('/').count() > MAX_DEPTH {
        let cause = format!(
            "groups nest deeper than the limit of {MAX_DEPTH}; does a link lead back to a folder above?"
        );
        return Err(Error::Unsupported { key: folder.location.to_string(), cause });
    }
    for (name, child) in folders(folder)? {
        let Some(document) = read(&child)? else { continue };
        let is_group = document.kind() == NodeKind::Group;
        nodes.push((format!("{prefix}{name}"), document));
        if is_group {
            visit(&child, &format!("{prefix}{name}/"), nodes)?;
        }
    }
    Ok(())
}
