//! Making sure that writing a target cannot change its source.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use zarr_meta::{Document, NodeKind};

use super::target::{Kind, Target};
use crate::bulk::source::Source;
use crate::{Error, Location, Place, Result};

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
    if !overwrite
        || target.kind != Kind::Zarr
        || !folder.store.list_dir(&folder.prefix).is_ok_and(|names| !names.is_empty())
    {
        return Ok(());
    }
    for (place, (_, node)) in places.iter().zip(nodes) {
        if node.kind() == NodeKind::Array && !source.is_plain() && has_links_into(place, &folder.location)? {
            return overlaps(place);
        }
    }
    let above =
        std::iter::successors(source.named.parent(), |(place, _)| place.parent()).map(|(place, _)| place);
    if is_any_of(folder, places.iter().cloned().chain(above))? { overlaps(&source.named) } else { Ok(()) }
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

/// Whether any of an array's files really lies in `folder`.
fn has_links_into(array: &Place, folder: &Location) -> Result<bool> {
    let (Some(root), Some(folder)) = (array.location.on_disk(), folder.on_disk().map(|path| resolved(&path)))
    else {
        return Ok(false);
    };
    let leads_there = |key: &String| {
        root.join(&key[array.prefix.len()..]).canonicalize().is_ok_and(|file| file.starts_with(&folder))
    };
    Ok(array.store.list(&array.prefix)?.iter().any(leads_there))
}

/// Whether `folder` is one of `places` under another name, as with a bucket that is also served over HTTP, or
/// a folder that is mounted twice. Names cannot tell, so a mark is left in it and looked for.
fn is_any_of(folder: &Place, mut places: impl Iterator<Item = Place>) -> Result<bool> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let mark = format!(".zshard-mark-{}-{}", std::process::id(), now.as_nanos());
    folder.store.put(&folder.key(&mark), mark.as_bytes())?;
    // A place that cannot be asked is not the folder, which just took a write.
    let seen = places.any(|place| {
        place
            .store
            .get(&place.key(&mark), mark.len() as u64)
            .is_ok_and(|found| found.as_deref() == Some(mark.as_bytes()))
    });
    folder.store.delete(&folder.key(&mark))?;
    Ok(seen)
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
    let mut resolved = PathBuf::new();
    for name in path.components() {
        if name == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(name);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}
