//! Reading consolidated metadata: a group's copy of the metadata of all below it.

use zarr_meta::{Consolidated, Document, Format, Json, Source};

use crate::folder::Folder;
use crate::{Error, Result};

/// The consolidated metadata of `group`, which has just been read from `folder`.
pub fn read_consolidated(folder: &Folder, group: &Document) -> Result<Option<Consolidated>> {
    read_from(folder, group, &mut &*folder)
}

/// As [`read_consolidated`], but a damaged copy is passed over where the members can be listed all the same.
/// `consolidate` repairs it.
pub fn usable_consolidated(
    folder: &Folder,
    group: &Document,
    keys: &mut impl Source<Error = Error>,
) -> Result<Option<Consolidated>> {
    match read_from(folder, group, keys) {
        Err(Error::Metadata { .. }) if folder.store.list_dir(&folder.prefix).is_ok() => Ok(None),
        copy => copy,
    }
}

fn read_from(
    folder: &Folder,
    group: &Document,
    keys: &mut impl Source<Error = Error>,
) -> Result<Option<Consolidated>> {
    let format = group.format();
    if format.consolidated_key() == group.key() {
        decode(folder, format, group.to_json())
    } else {
        load(folder, format, keys)
    }
}

pub(super) fn load(
    folder: &Folder,
    format: Format,
    keys: &mut impl Source<Error = Error>,
) -> Result<Option<Consolidated>> {
    let name = format.consolidated_key();
    keys.get(name)?.map_or(Ok(None), |bytes| decode(folder, format, folder.parse(name, &bytes)?))
}

fn decode(folder: &Folder, format: Format, json: Json) -> Result<Option<Consolidated>> {
    Consolidated::from_json(format, json).map_err(|error| folder.blame(format.consolidated_key(), error))
}
