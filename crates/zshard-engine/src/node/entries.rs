//! What a node's folder may hold besides the node, and working through its entries.

use crate::Result;
use crate::folder::Folder;
use crate::schedule::{WORTH_A_THREAD, Width, Workers};

/// Locked, never written, by whoever creates or deletes a node: one lock for both formats and both kinds.
pub(super) const CREATING: &str = ".zshard-creating";
/// Marks what is left of a node whose metadata is gone. It sorts last, so an object store deletes it last.
pub(super) const REMOVING: &str = "~zshard-removing";
/// Names the call that is filling a new node.
pub(super) const FILLING: &str = "~zshard-filling";
/// Begins the name of the folder in which a replacement is made.
pub(super) const DRAFT: &str = ".zshard-draft-";

/// Begins the name of a file that a conversion puts in its target for a moment. Web servers hide names with a dot.
pub const MARK: &str = "zshard-mark-";

/// Whether this entry shows that a folder without metadata is unfinished work, and nobody's data.
pub fn marks_unfinished(entry: &str) -> bool {
    entry == REMOVING || entry == FILLING || entry.starts_with(".zshard-")
}

/// What file managers, editors, file systems and killed conversions drop into any folder.
fn is_litter(entry: &str) -> bool {
    const NAMES: [&str; 8] = [
        ".DS_Store",
        "Thumbs.db",
        "desktop.ini",
        ".directory",
        ".gitkeep",
        ".keep",
        ".ipynb_checkpoints/",
        "lost+found/",
    ];
    NAMES.contains(&entry) || ["._", ".nfs", MARK].iter().any(|start| entry.starts_with(start))
}

/// The names in `folder`, without litter. Those of folders end in `/`.
pub(super) fn entries(folder: &Folder) -> Result<Vec<String>> {
    let mut entries = folder.store.list_dir(&folder.prefix)?;
    entries.retain(|entry| !is_litter(entry));
    Ok(entries)
}

pub(super) fn is_link(folder: &Folder) -> bool {
    folder.location.on_disk().is_some_and(|path| path.is_symlink())
}

/// Runs `step` for each of `names`: in order, or on a remote store up to `most` at once.
pub(super) fn for_each(
    folder: &Folder,
    names: &[String],
    most: usize,
    step: impl Fn(&str) -> Result<()> + Sync,
) -> Result<()> {
    let running = folder.store.traits().requests().clamp(1, most);
    let workers = Workers::new(Width { computing: 1, running, bytes: 0 }, folder.monitor.clone());
    workers.for_each(names.len(), WORTH_A_THREAD, |number| workers.blocking(|| step(&names[number])))
}

/// Deletes these files and folders of `folder`. Of a link, only the link goes.
pub(super) fn delete_entries(folder: &Folder, names: &[String]) -> Result<()> {
    for_each(folder, names, usize::MAX, |name| {
        let key = folder.key(name);
        Ok(if name.ends_with('/') { folder.store.delete_prefix(&key) } else { folder.store.delete(&key) }?)
    })
}
