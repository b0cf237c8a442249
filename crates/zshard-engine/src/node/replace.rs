//! Putting a whole new node in the place of an old one.
//!
//! The new node is made in a work folder inside the old one's: that is on the same file system, needs no other
//! permission, and goes with the node if that is deleted. Then the old node leaves, metadata first, and the new
//! one enters, metadata last. In between nothing opens. Each step can be repeated until the next has begun.
//!
//! A folder on this machine takes a rename for each entry. Other stores cannot rename, so there each key is copied.

use std::path::Path;

use zarr_store::Backoff;

use super::consolidated::{node_leaving, node_replaced};
use super::document::{is_node, is_node_key};
use super::entries::{REMOVING, delete_entries, for_each};
use super::remove::{
    delete_metadata, delete_node_keys, delete_rest, if_removed, mark_removal, others, sync_entries,
};
use super::transaction::note_change;
use crate::folder::Folder;
use crate::{Changed, Error, Result};

/// Each copy may hold a whole shard in memory.
const COPIES_AT_ONCE: usize = 8;
const PIECE_BYTES: u64 = 8 << 20;

pub struct Replacement<'a> {
    /// Where the old node is.
    pub folder: &'a Folder,
    /// The name of the work folder. Whoever chose it deletes it at the end.
    pub work: &'a str,
    /// The name of a file that says whose the work folder is, and stays too.
    pub claim: &'a str,
}

impl Replacement<'_> {
    /// Where to make the new node. It is a level down, so that an old group never has it as a member.
    pub fn draft(&self) -> Result<Folder> {
        self.folder.child(&format!("{}/new", self.work))
    }

    /// Takes the old node away. Call it once the draft is whole.
    pub fn vacate(&self) -> Result<()> {
        let folder = self.folder;
        // The copies come first, since on a full disk they are what fails, and then the old node is still there.
        let vacated =
            node_leaving(folder).and_then(|()| mark_removal(folder)).and_then(|()| self.remove_old());
        vacated.map_err(|error| {
            _ = node_replaced(folder);
            if_removed(folder, error)
        })
    }

    fn remove_old(&self) -> Result<()> {
        let (folder, work) = (self.folder, format!("{}/", self.work));
        let keep = [&work, self.claim, REMOVING];
        let Some(path) = folder.location.local_path() else {
            delete_metadata(folder, &keep)?;
            return delete_rest(folder, &keep);
        };
        // Deleting takes long, so it waits until the new node opens. Each member leaves whole.
        delete_node_keys(folder, &others(folder, &keep)?)?;
        let aside = path.join(self.work).join("old");
        folder.store.delete_prefix(&folder.key(&format!("{work}old/")))?;
        std::fs::create_dir(&aside).map_err(|error| Error::io(aside.display().to_string(), error))?;
        others(folder, &keep)?.iter().try_for_each(|name| rename(&path, &aside, name))?;
        sync_entries(folder)
    }

    /// Moves the draft in. Call it once [`vacate`](Self::vacate) has succeeded.
    pub fn occupy(&self) -> Result<()> {
        let moved = self.move_in();
        note_change();
        moved.map_err(|error| match is_node(self.folder) {
            Ok(true) => error.after(Changed::AllButConsolidated),
            _ => error.after(Changed::Removed),
        })?;
        node_replaced(self.folder)
    }

    fn move_in(&self) -> Result<()> {
        let (folder, draft) = (self.folder, self.draft()?);
        if let Some((from, to)) = draft.location.local_path().zip(folder.location.local_path()) {
            let names = |of: &Folder| of.store.list_dir(&of.prefix);
            let (last, first): (Vec<_>, Vec<_>) =
                names(&draft)?.into_iter().partition(|name| is_node_key(name));
            // A write to the old node that was under way may have made its folder again.
            let mut in_the_way = names(folder)?;
            in_the_way.retain(|name| name.ends_with('/') && first.binary_search(name).is_ok());
            delete_entries(folder, &in_the_way)?;
            for names in [first, last].iter().filter(|names| !names.is_empty()) {
                names.iter().try_for_each(|name| rename(&from, &to, name))?;
                sync_entries(folder)?;
            }
            return Ok(());
        }
        let keys = draft.store.list(&draft.prefix)?;
        let mut names: Vec<_> =
            keys.iter().filter_map(|key| key.strip_prefix(&draft.prefix)).map(str::to_owned).collect();
        // Chunks, then attributes, then each node after its members.
        let turn = |name: &String| match name.rsplit('/').next().is_some_and(zarr_meta::is_metadata_name) {
            false => (0, 0),
            true if is_node_key(name) => (2, usize::MAX - name.matches('/').count()),
            true => (1, usize::MAX - name.matches('/').count()),
        };
        names.sort_by_key(turn);
        for names in names.chunk_by(|a, b| turn(a) == turn(b)) {
            for_each(folder, names, COPIES_AT_ONCE, |name| copy(&draft, folder, name))?;
            if folder.options.sync {
                folder.store.sync_folders(&names.iter().map(|name| folder.key(name)).collect::<Vec<_>>())?;
            }
        }
        Ok(())
    }

    /// Removes the marker that [`vacate`](Self::vacate) left.
    pub fn unmark(&self) -> Result<()> {
        Ok(self.folder.store.delete(&self.folder.key(REMOVING))?)
    }
}

fn rename(from: &Path, to: &Path, entry: &str) -> Result<()> {
    // With its slash, a link would stand for its target.
    let name = entry.trim_end_matches('/');
    std::fs::rename(from.join(name), to.join(name))
        .map_err(|error| Error::io(from.join(name).display().to_string(), error))
}

fn copy(from: &Folder, to: &Folder, name: &str) -> Result<()> {
    let key = from.key(name);
    Ok(Backoff::retry(|| {
        let gone = || zarr_store::Error::io(&key, std::io::ErrorKind::NotFound);
        let object = from.store.open(&key)?.ok_or_else(gone)?;
        let (mut update, mut piece) = (to.store.update(&to.key(name))?, Vec::new());
        for start in (0..object.size()).step_by(PIECE_BYTES as usize) {
            piece.clear();
            object.read_append(start..object.size().min(start + PIECE_BYTES), &mut piece)?;
            update.write(&piece)?;
        }
        update.commit(to.options.sync)
    })?)
}
