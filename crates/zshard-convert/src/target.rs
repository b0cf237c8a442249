//! Where a conversion writes, and how its result appears there.
//!
//! A Zarr hierarchy is made in place, and its metadata comes last. Over an old one, it is made in the journal's
//! folder and then moved. A `.zip` or `.npy` file is made
//! in a folder `NAME.partial`, which lies beside it or, if it is remote, in the working directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use zarr_meta::ArrayMetadata;

use super::journal::{FOLDER, Journal, STATE};
use super::part::NewNode;
use zshard_engine::folder::Folder;
use zshard_engine::node::{self, Existing, Replacement, Room};
use zshard_engine::{Error, Location, Options, Result, WriteMode};
use zshard_image::{PyramidOptions, convert as image};
use zshard_source::npy;
use zshard_source::source::Source;

/// The name of a file's contents in its folder.
const DATA: &str = "data";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Zarr,
    Zip,
    Npy,
}

pub(super) struct Target {
    pub(super) kind: Kind,
    location: Location,
    options: Options,
    /// Holds the journal.
    pub(super) folder: Folder,
}

impl Target {
    pub(super) fn new(location: Location, options: &Options) -> Result<Self> {
        let location = location.absolute();
        let options = options.clone().writable(true).write_mode(WriteMode::Replace).read_missing_chunks(true);
        let shown = location.to_string();
        let kind = match Path::new(&shown.to_ascii_lowercase()).extension().and_then(|text| text.to_str()) {
            Some("zip") => Kind::Zip,
            Some("npy") => Kind::Npy,
            _ => Kind::Zarr,
        };
        let folder = if kind == Kind::Zarr {
            Folder::new(location.clone(), &options)?
        } else {
            let name = || PathBuf::from(shown.rsplit('/').next().unwrap_or_default());
            let mut path = location.local_path().unwrap_or_else(name).into_os_string();
            path.push(".partial");
            let mut local = options.clone();
            local.storage_options.0.clear();
            Folder::new(PathBuf::from(path).into(), &local)?
        };
        folder.require_writable()?;
        let target = Self { kind, location, options, folder };
        target.require_supported().map(|()| target)
    }

    pub(super) fn location(&self) -> &Location {
        &self.location
    }

    /// `source` as an image, if the target's name asks for one.
    pub(super) fn adapt(&self, source: Box<dyn Source>) -> Result<Box<dyn Source>> {
        if image::is_image_name(&self.location) { image::adapt(source) } else { Ok(source) }
    }

    pub(super) fn journal(&self) -> Journal<'_> {
        Journal(&self.folder)
    }

    pub(super) fn scratch(&self, name: &str) -> Result<Folder> {
        self.folder.child(&format!("{FOLDER}/scratch/{name}"))
    }

    /// Where the chunks of the array at `path` go.
    pub(super) fn folder(&self, path: &str, metadata: &ArrayMetadata, room: Room) -> Result<Folder> {
        if self.kind == Kind::Npy {
            npy::open_to_fill(&self.data(), metadata, &self.folder)
        } else {
            self.node(path, room)
        }
    }

    pub(super) fn replacement(&self) -> Replacement<'_> {
        Replacement { folder: &self.folder, work: FOLDER, claim: STATE }
    }

    fn node(&self, path: &str, room: Room) -> Result<Folder> {
        let root = match (self.kind, room) {
            (Kind::Zarr, Room::Vacant) => self.folder.clone(),
            (Kind::Zarr, Room::Taken) => self.replacement().draft()?,
            _ => self.folder.child(DATA)?,
        };
        if path.is_empty() { Ok(root) } else { root.child(path) }
    }

    fn partial(&self) -> PathBuf {
        self.folder.location.local_path().unwrap_or_default()
    }

    fn data(&self) -> PathBuf {
        self.partial().join(DATA)
    }

    /// Checks that a file in the target's place may be replaced.
    pub(super) fn check_file(&self, existing: Existing) -> Result<()> {
        let refuse = |what| Err(Error::occupied(&self.location, what));
        let is_folder = self.location.local_path().and_then(|path| Some(path.metadata().ok()?.is_dir()));
        match (self.kind, is_folder) {
            (Kind::Zarr, Some(false)) => return refuse("a file"),
            (Kind::Zarr, _) => return Ok(()),
            (_, Some(true)) => return refuse("a folder"),
            _ => {}
        }
        let (store, key) = self.file()?;
        if store.open(&key)?.is_none() {
            return Ok(());
        }
        let opens = || zshard_source::open(self.location.clone(), &self.options)?.nodes();
        match existing {
            Existing::Refuse => Err(Error::already_exists(&self.location)),
            Existing::Replace if opens().is_err() => refuse("a file that holds no array or group"),
            Existing::Replace => Ok(()),
        }
    }

    /// The store that holds a `.zip` or `.npy` target, and its key there.
    fn file(&self) -> Result<(Arc<dyn zarr_store::Store>, String)> {
        npy::file(&self.location, &self.options)
    }

    /// Makes what the parts write into. `root` is the first array.
    pub(super) fn prepare(&self, root: Option<&ArrayMetadata>) -> Result<()> {
        root.filter(|_| self.kind == Kind::Npy).map_or(Ok(()), |metadata| npy::create(&self.data(), metadata))
    }

    /// Stores a file that is no part of Zarr in the folder of the node at `path`.
    pub(super) fn put(&self, path: &str, name: &str, bytes: &[u8], room: Room) -> Result<()> {
        self.journal().put(self.node(path, room)?.key(name), bytes)
    }

    /// Makes the result whole, and unless an old target is in its place, lets readers see it. It can be repeated.
    pub(super) fn publish(&self, nodes: &[NewNode], room: Room, pyramid: &PyramidOptions) -> Result<()> {
        if self.kind == Kind::Npy {
            return self.move_npy();
        }
        self.folder.store.sweep(&self.node("", room)?.prefix)?;
        let (root, is_image) = (self.node("", room)?, image::is_image_name(&self.location));
        // The root comes last. Once it is there, the images' attributes say how far their pyramids have got.
        let is_stored = is_image && node::is_node(&root)?;
        for node in nodes.iter().rev() {
            let folder = self.node(&node.path, room)?;
            if !is_stored {
                node::publish(&folder, &node.document)?;
            }
            if node.consolidated {
                node::consolidate(&folder, node.document.format())?;
            }
        }
        if is_image {
            image::finish(root, pyramid)?;
        }
        if self.kind == Kind::Zip { self.write_zip() } else { Ok(()) }
    }

    pub(super) fn is_published(&self) -> Result<bool> {
        if self.kind == Kind::Zarr {
            return Ok(node::read(&self.folder)?.is_some());
        }
        let (store, key) = self.file()?;
        Ok(store.open(&key)?.is_some())
    }

    fn move_npy(&self) -> Result<()> {
        let Some(data) = self.folder.store.open(DATA)? else { return Ok(()) };
        let (store, key) = self.file()?;
        if let Some(path) = self.location.local_path() {
            std::fs::rename(self.data(), path).map_err(|source| Error::io(key.clone(), source))?;
        } else {
            let (mut update, mut buffer) = (store.update(&key)?, Vec::new());
            for start in (0..data.size()).step_by(8 << 20) {
                buffer.clear();
                data.read_append(start..data.size().min(start + (8 << 20)), &mut buffer)?;
                update.write(&buffer)?;
            }
            update.commit(self.options.sync)?;
        }
        Ok(store.sync_folders(&[key])?)
    }

    #[cfg(feature = "zip")]
    fn write_zip(&self) -> Result<()> {
        let (data, url) = (zarr_store::FileStore::new(self.data()), self.location.url().unwrap_or_default());
        Ok(zarr_store::write_zip(&data, &url, &self.options.storage_options.0)?)
    }

    #[cfg(not(feature = "zip"))]
    fn write_zip(&self) -> Result<()> {
        self.require_supported()
    }

    fn require_supported(&self) -> Result<()> {
        let cause = match self.kind {
            Kind::Zip if !cfg!(feature = "zip") => "this build has no `zip` feature",
            Kind::Zip if self.location.url().is_none() => "a .zip target must be a path or a URL",
            Kind::Zip | Kind::Npy if !self.file()?.0.traits().writable() => {
                return Err(Error::read_only(&self.location));
            }
            _ => return Ok(()),
        };
        Err(Error::unsupported(self.location.to_string(), cause.to_owned()))
    }

    /// Removes all that is not the result.
    pub(super) fn clean(&self) -> Result<()> {
        if self.kind == Kind::Zarr {
            return self.journal().remove();
        }
        self.folder.store.sweep("")?;
        for name in self.folder.store.list_dir("")?.iter().filter(|name| *name != STATE) {
            if name.ends_with('/') {
                self.folder.store.delete_prefix(name)
            } else {
                self.folder.store.delete(name)
            }?;
        }
        self.journal().remove()?;
        std::fs::remove_dir(self.partial())
            .map_err(|source| Error::io(self.folder.location.to_string(), source))
    }
}
