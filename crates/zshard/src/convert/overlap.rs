//! Making sure that writing a target cannot change its source.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use zarr_meta::{Document, NodeKind};

use super::target::{Kind, Target};
use crate::bulk::source::Source;
use crate::node::MARK;
use crate::{Error, Location, Place, Result};

/// Linux follows no more links in one path.
const MAX_LINKS: usize = 40;

/// Fails if the target overlaps one of the source's `nodes`, any of which may be a link.
pub(super) fn refuse(
    source: &Source,
    nodes: &[(String, Document)],
    target: &Target,
    overwrite: bool,
) -> Result<()> {
    let overlaps = |source: &Place| {
        let (source, target) = (&source.location, target.location());
        Err(Error::InvalidArgument(format!(
            "the target {target} overlaps the source {source}: choose another"
        )))
    };
    let place = |path: &str| if path.is_empty() { Ok(source.named.clone()) } else { source.place(path) };
    let places = nodes.iter().map(|(path, _)| place(path)).collect::<Result<Vec<_>>>()?;
    if let Some(place) = places.iter().find(|place| is_nested(place, target)) {
        return overlaps(place);
    }

    // What follows is dearer, and only matters where something is about to be deleted.
    let folder = &target.folder;
    if !overwrite || target.kind != Kind::Zarr || folder.store.list_dir(&folder.prefix)?.is_empty() {
        return Ok(());
    }
    for (place, (_, node)) in places.iter().zip(nodes) {
        if is_reached_through(place, node.kind() == NodeKind::Array && !source.is_plain(), &folder.location)?
        {
            return overlaps(place);
        }
    }
    if is_seen_from(&source.named, &places, folder)? { overlaps(&source.named) } else { Ok(()) }
}

/// Whether one lies in the other, going by their names.
fn is_nested(source: &Place, target: &Target) -> bool {
    let nested = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
    let meets =
        |target| identity(&source.location).zip(identity(target)).is_some_and(|(a, b)| nested(&a, &b));
    let folder = &target.folder;
    let in_one_store = Arc::ptr_eq(&source.store, &folder.store)
        && nested(Path::new(&source.prefix), Path::new(&folder.prefix));
    in_one_store || meets(target.location()) || meets(&folder.location)
}

/// Whether the way to a node, or with `files` to any of its files, leads through something in `folder`.
fn is_reached_through(node: &Place, files: bool, folder: &Location) -> Result<bool> {
    let (Some(root), Some(folder)) = (node.location.on_disk(), folder.on_disk().map(|path| resolved(&path)))
    else {
        return Ok(false);
    };
    let enters = |path: &Path| {
        let mut entered = false;
        follow(path, &mut |step| entered |= step.parent().is_some_and(|parent| parent.starts_with(&folder)));
        entered
    };
    let keys = if files { node.store.list(&node.prefix)? } else { Vec::new() };
    Ok(enters(&root) || keys.iter().any(|key| enters(&root.join(&key[node.prefix.len()..]))))
}

/// Whether `folder` is one of the source's `nodes`, or lies above its `root`, under another name: a bucket that is
/// also served over HTTP, or a folder that is mounted twice. Names cannot tell, so a mark is left and looked for.
fn is_seen_from(root: &Place, nodes: &[Place], folder: &Place) -> Result<bool> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let mark = format!("{MARK}{}-{}", std::process::id(), now.as_nanos());
    let has_mark =
        |place: &Place| match place.store.get(&place.key(&mark), mark.len() as u64).map_err(Error::from) {
            // Some servers answer so for a key that they lack, or with a page of their own.
            Err(Error::Io { source, .. }) if source.kind() == ErrorKind::PermissionDenied => Ok(false),
            Err(Error::Unsupported { .. }) => Ok(false),
            found => Ok(found?.as_deref() == Some(mark.as_bytes())),
        };
    // What lies above the source need not be readable at all.
    let above = std::iter::successors(root.parent(), |(place, _)| place.parent());
    let mut answers =
        nodes.iter().map(has_mark).chain(above.map(|(place, _)| Ok(has_mark(&place).unwrap_or(false))));

    folder.store.put(&folder.key(&mark), mark.as_bytes())?;
    let seen: Result<bool> = answers.find(|answer| !matches!(answer, Ok(false))).unwrap_or(Ok(false));
    remove_marks(folder)?;
    seen
}

/// Removes this conversion's mark, and any that a killed one left.
pub(super) fn remove_marks(folder: &Place) -> Result<()> {
    let names = folder.store.list_dir(&folder.prefix)?;
    Ok(names
        .iter()
        .filter(|name| name.starts_with(MARK))
        .try_for_each(|name| folder.store.delete(&folder.key(name)))?)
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
