//! Making sure that writing a target cannot change its source.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use zarr_meta::{Document, NodeKind};

use super::target::{Kind, Target};
use zshard_engine::folder::Folder;
use zshard_engine::node::MARK;
use zshard_engine::{Error, Location, Result};
use zshard_source::source::Source;

/// Linux follows no more links in one path.
const MAX_LINKS: usize = 40;

/// Fails if the target overlaps one of the source's `nodes`, any of which may be a link.
pub(super) fn refuse(
    source: &Source,
    nodes: &[(String, Document)],
    target: &Target,
    overwrite: bool,
) -> Result<()> {
    let overlaps = |source: &Folder| {
        let (source, target) = (&source.location, target.location());
        Err(Error::InvalidArgument(format!(
            "the target {target} overlaps the source {source}: choose another"
        )))
    };
    let folder = |path: &str| if path.is_empty() { Ok(source.named.clone()) } else { source.folder(path) };
    let folders = nodes.iter().map(|(path, _)| folder(path)).collect::<Result<Vec<_>>>()?;
    if let Some(folder) = folders.iter().find(|folder| is_nested(folder, target)) {
        return overlaps(folder);
    }

    // What follows is dearer, and only matters where something is about to be deleted.
    let written = &target.folder;
    if !overwrite || target.kind != Kind::Zarr || written.store.list_dir(&written.prefix)?.is_empty() {
        return Ok(());
    }
    for (folder, (_, node)) in folders.iter().zip(nodes) {
        if is_reached_through(
            folder,
            node.kind() == NodeKind::Array && !source.is_plain(),
            &written.location,
        )? {
            return overlaps(folder);
        }
    }
    if is_seen_from(&source.named, &folders, written)? { overlaps(&source.named) } else { Ok(()) }
}

/// Whether one lies in the other, going by their names.
fn is_nested(source: &Folder, target: &Target) -> bool {
    let nested = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
    let meets =
        |target| identity(&source.location).zip(identity(target)).is_some_and(|(a, b)| nested(&a, &b));
    let written = &target.folder;
    let in_one_store = Arc::ptr_eq(&source.store, &written.store)
        && nested(Path::new(&source.prefix), Path::new(&written.prefix));
    in_one_store || meets(target.location()) || meets(&written.location)
}

/// Whether the way to a node, or with `files` to any of its files, leads through something in `folder`.
fn is_reached_through(node: &Folder, files: bool, written: &Location) -> Result<bool> {
    let (Some(root), Some(written)) =
        (node.location.on_disk(), written.on_disk().map(|path| resolved(&path)))
    else {
        return Ok(false);
    };
    let enters = |path: &Path| {
        let mut entered = false;
        follow(path, &mut |step| entered |= step.parent().is_some_and(|parent| parent.starts_with(&written)));
        entered
    };
    let keys = if files { node.store.list(&node.prefix)? } else { Vec::new() };
    Ok(enters(&root) || keys.iter().any(|key| enters(&root.join(&key[node.prefix.len()..]))))
}

/// Whether `folder` is one of the source's `nodes`, or lies above its `root`, under another name: a bucket that is
/// also served over HTTP, or a folder that is mounted twice. Names cannot tell, so a mark is left and looked for.
fn is_seen_from(root: &Folder, nodes: &[Folder], written: &Folder) -> Result<bool> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let mark = format!("{MARK}{}-{}", std::process::id(), now.as_nanos());
    let has_mark = |folder: &Folder| match folder
        .store
        .get(&folder.key(&mark), mark.len() as u64)
        .map_err(Error::from)
    {
        // Some servers answer so for a key that they lack, or with a page of their own.
        Err(Error::Io { source, .. }) if source.kind() == ErrorKind::PermissionDenied => Ok(false),
        Err(Error::Unsupported { .. }) => Ok(false),
        found => Ok(found?.as_deref() == Some(mark.as_bytes())),
    };
    // What lies above the source need not be readable at all.
    let above = std::iter::successors(root.parent(), |(folder, _)| folder.parent());
    let mut answers =
        nodes.iter().map(has_mark).chain(above.map(|(folder, _)| Ok(has_mark(&folder).unwrap_or(false))));

    written.store.put(&written.key(&mark), mark.as_bytes())?;
    let seen: Result<bool> = answers.find(|answer| !matches!(answer, Ok(false))).unwrap_or(Ok(false));
    remove_marks(written)?;
    seen
}

/// Removes this conversion's mark, and any that a killed one left.
pub(super) fn remove_marks(written: &Folder) -> Result<()> {
    let names = written.store.list_dir(&written.prefix)?;
    Ok(names
        .iter()
        .filter(|name| name.starts_with(MARK))
        .try_for_each(|name| written.store.delete(&written.key(name)))?)
}

/// A name that the usual spellings of a location share.
fn identity(location: &Location) -> Option<PathBuf> {
    location
        .on_disk()
        .map(|path| resolved(&path))
        .or_else(|| location.url().map(|_| location.to_string().into()))
}

/// `path` without links or `..`, whether or not it exists yet.
fn resolved(path: &Path) -> PathBuf {
    follow(path, &mut |_| {})
}

/// As [`resolved`], and shows `visit` each folder, link and file on the way.
fn follow(path: &Path, visit: &mut dyn FnMut(&Path)) -> PathBuf {
    let backwards = |path: &Path| path.iter().rev().map(PathBuf::from).collect::<Vec<_>>();
    let (mut reached, mut ahead, mut links) = (PathBuf::new(), backwards(path), 0);
    while let Some(name) = ahead.pop() {
        if name == Path::new("..") {
            reached.pop();
        } else if name != Path::new(".") {
            reached.push(name);
            visit(&reached);
            if let Some(destination) = reached.read_link().ok().filter(|_| links < MAX_LINKS) {
                links += 1;
                reached.pop();
                ahead.extend(backwards(&destination));
            }
        }
    }
    reached
}
