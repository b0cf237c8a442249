//! Finding the arrays of a hierarchy, going on past metadata that is damaged or missing.

use zarr_meta::{Consolidated, Document, NodeKind, Summary};

use super::Inspector;
use super::damage::{Damage, cause};
use zshard_engine::folder::Folder;
use zshard_engine::node::{self, MAX_DEPTH, Members};
use zshard_engine::{Error, Result};
use zshard_source::chunks::{Cells, Chunks};
use zshard_source::source::Detail;
use zshard_source::stray::{self, Finding, join};

pub(super) struct Walk<'a> {
    inspector: &'a Inspector,
    pub(super) arrays: Vec<(String, Chunks, Cells)>,
    pub(super) damage: Vec<Damage>,
    nodes: Vec<(String, Document)>,
}

impl<'a> Walk<'a> {
    pub(super) fn run(inspector: &'a Inspector) -> Result<Self> {
        let mut walk = Self { inspector, arrays: Vec::new(), damage: Vec::new(), nodes: Vec::new() };
        let source = &inspector.source;
        if source.detail() == Detail::Zarr {
            walk.visit("", None)?;
            walk.check_images();
            return Ok(walk);
        }
        for (path, document) in source.nodes()?.iter().filter(|(_, node)| node.kind() == NodeKind::Array) {
            walk.add(path, source.array(path, document)?)?;
        }
        Ok(walk)
    }

    fn check_images(&mut self) {
        // What lies in a document that cannot be read would be reported as missing.
        let is_metadata =
            |damage: &Damage| damage.key.rsplit('/').next().is_some_and(zarr_meta::is_metadata_name);
        if !self.damage.iter().any(is_metadata) {
            for (key, cause) in zshard_image::ome::faults(&self.nodes) {
                self.blame("", &key, cause);
            }
        }
    }

    fn add(&mut self, path: &str, array: Chunks) -> Result<()> {
        let (cells, strays) = array.survey()?;
        strays.into_iter().for_each(|strays| self.blame(path, &strays.key, strays.cause));
        self.arrays.push((path.to_owned(), array, cells));
        Ok(())
    }

    fn blame(&mut self, path: &str, name: &str, cause: String) {
        self.damage.push(Damage { key: join(path, name), cause, region: None, chunks: None });
    }

    /// Gives `None` for a step that failed on a metadata file of the node at `path`.
    fn attempt<T>(&mut self, path: &str, step: Result<T>) -> Result<Option<T>> {
        let Err(error) = step else { return step.map(Some) };
        let (Error::Metadata { key, .. }
        | Error::Unsupported { key, .. }
        | Error::Corrupt { key, .. }
        | Error::Io { key, .. }) = &error
        else {
            return Err(error);
        };
        let Some(name) =
            key.rsplit('/').next().filter(|name| zarr_meta::is_metadata_name(name)).map(str::to_owned)
        else {
            return Err(error);
        };
        self.blame(path, &name, cause(error)?);
        Ok(None)
    }

    /// `above` is consolidated metadata of a group above, and this node's prefix in it.
    fn visit(&mut self, path: &str, above: Option<(&Consolidated, &str)>) -> Result<()> {
        let source = &self.inspector.source;
        let folder = source.folder(path)?;
        if path.matches('/').count() > MAX_DEPTH {
            let cause = format!("groups nest deeper than the limit of {MAX_DEPTH}");
            return Err(Error::unsupported(path.to_owned(), cause));
        }
        let document = match self.attempt(path, node::read(&folder))? {
            Some(Some(document)) => document,
            Some(None) if path.is_empty() => return Err(folder.not_found()),
            Some(None) => return Ok(()),
            // If it was a group, its members may be sound.
            None => {
                return Members { folder: &folder, copy: None }
                    .names()
                    .map_or(Ok(()), |names| self.members(path, &names, None));
            }
        };
        self.nodes.push((path.to_owned(), document.clone()));
        if document.kind() == NodeKind::Array {
            return self
                .attempt(path, source.array(path, &document))?
                .map_or(Ok(()), |array| self.add(path, array));
        }
        let own = self.attempt(path, node::read_consolidated(&folder, &document))?.flatten();
        if let Some(stale) = own.as_ref().and_then(|copy| self.stale_member(path, copy)) {
            let cause =
                format!("the consolidated metadata does not match {stale:?}: consolidate the group again");
            self.blame(path, document.format().consolidated_key(), cause);
        }
        let copy = own.as_ref().map(|copy| (copy, "")).or(above);
        let names = Members { folder: &folder, copy }.names()?;
        for finding in
            stray::in_group(&folder, |name| Ok(names.binary_search_by(|own| own[..].cmp(name)).is_ok()))?
        {
            match finding {
                Finding::MissingGroup(name) => {
                    let cause = "this group's metadata is missing, so readers do not find what is below it";
                    let key = document.format().node_key(NodeKind::Group);
                    self.blame(&join(path, &name), key, cause.to_owned());
                }
                Finding::Node(name) => self.visit(&join(path, &name), None)?,
                Finding::Chunks(strays) => self.blame(path, &strays.key, strays.cause),
            }
        }
        self.members(path, &names, copy)
    }

    fn members(&mut self, path: &str, names: &[String], copy: Option<(&Consolidated, &str)>) -> Result<()> {
        names.iter().try_for_each(|name| {
            let prefix = copy.map(|(_, prefix)| format!("{prefix}{name}/"));
            self.visit(&join(path, name), copy.map(|(copy, _)| copy).zip(prefix.as_deref()))
        })
    }

    /// A member that readers of `copy` would misread, because it is gone or has another layout.
    fn stale_member(&self, path: &str, copy: &Consolidated) -> Option<String> {
        let is_stale = |member: &&str| {
            // A document that cannot be read is reported by itself.
            let Ok(folder) = self.inspector.source.folder(&join(path, member)) else { return false };
            match (node::read(&folder), copy.get(member).ok().flatten()) {
                (Err(_), _) | (Ok(None), None) => false,
                (Ok(Some(stored)), Some(copied)) => !agree(&folder, [stored, copied]),
                _ => true,
            }
        };
        copy.paths().into_iter().find(is_stale).map(str::to_owned)
    }
}

/// Whether two documents for the node at `folder` have it read the same, as far as they can be understood.
fn agree(folder: &Folder, documents: [Document; 2]) -> bool {
    let [a, b] = documents.each_ref().map(|document| {
        let Summary { shape, data_type, chunk_shape, shard_shape, .. } = document.summary();
        (shape, data_type, chunk_shape, shard_shape)
    });
    a == b
        && match documents.map(|document| node::lower(folder, document)) {
            [Ok(a), Ok(b)] => a.stores_like(&b),
            _ => true,
        }
}
