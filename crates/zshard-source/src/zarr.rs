//! A stored Zarr hierarchy as a source.

use zarr_meta::{Attributes, Document, NodeKind};
use zshard_engine::folder::Folder;
use zshard_engine::{Error, Options, Result, node};

use crate::chunks::Chunks;
use crate::source::{Detail, Input, Reads, Source};
use crate::stray::{self, Finding};

pub(crate) struct Hierarchy(Folder);

impl Hierarchy {
    pub(crate) fn open(named: Folder) -> Result<Self> {
        if named.location.url().is_none() || named.location.local_path().is_some() {
            return Ok(Self(named));
        }
        let has_node =
            |folder: Folder| node::read(&folder)?.ok_or_else(|| folder.not_found()).map(|_| folder);
        match named.clone().or_archive(has_node) {
            Err(Error::Cancelled) => Err(Error::Cancelled),
            // A failure here comes again, from whatever reads the source.
            found => Ok(Self(found.unwrap_or(named))),
        }
    }

    /// Adds the node at `path`, which has no group above it, and all that is below it.
    fn adopt(&self, path: &str, nodes: &mut Vec<(String, Document)>) -> Result<()> {
        let below = node::all_documents(&self.folder(path)?)?;
        nodes.extend(below.into_iter().map(|(own, document)| (stray::join(path, &own), document)));
        Ok(())
    }
}

impl Source for Hierarchy {
    fn name(&self) -> String {
        self.0.location.to_string()
    }

    fn options(&self) -> &Options {
        &self.0.options
    }

    fn detail(&self) -> Detail {
        Detail::Zarr
    }

    fn nodes(&self) -> Result<Vec<(String, Document)>> {
        node::all_documents(&self.0)
    }

    /// Some writers leave out the groups on the way to an array. Each is taken to be a group without attributes.
    fn all_nodes(&self) -> Result<Vec<(String, Document)>> {
        let (mut nodes, mut next) = (self.nodes()?, 0);
        let listed = nodes.len();
        let mut implied = Vec::new();
        while let Some((path, group)) = nodes.get(next) {
            next += 1;
            if group.kind() == NodeKind::Array {
                continue;
            }
            let (path, format) = (path.clone(), group.format());
            let is_member = |name: &str| {
                let member = stray::join(&path, name);
                // The listed nodes are sorted in this way.
                nodes[..listed].binary_search_by(|(own, _)| own.split('/').cmp(member.split('/'))).is_ok()
            };
            let folder = self.folder(&path)?;
            let found = stray::in_group(&folder, |name| match is_member(name) {
                true => Ok(true),
                false => node::is_node(&folder.child(name)?),
            })?;
            for finding in found {
                match finding {
                    Finding::MissingGroup(name) => {
                        implied.push((stray::join(&path, &name), Document::group(format, Attributes::new())));
                    }
                    Finding::Node(name) => self.adopt(&stray::join(&path, &name), &mut nodes)?,
                    Finding::Chunks(chunks) => return Err(chunks.error(&folder)),
                }
            }
        }
        nodes.append(&mut implied);
        if nodes.len() > listed {
            nodes.sort_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
        }
        Ok(nodes)
    }

    fn folder(&self, path: &str) -> Result<Folder> {
        if path.is_empty() { Ok(self.0.clone()) } else { self.0.child(path) }
    }

    fn inputs(&self, nodes: &[(String, Document)]) -> Result<Vec<Input>> {
        let input = |(path, node): &(String, Document)| {
            let reads = if node.kind() == NodeKind::Array { Reads::AllBelow } else { Reads::Itself };
            Ok(Input { folder: self.folder(path)?, reads })
        };
        nodes.iter().map(input).collect()
    }

    fn is_consolidated(&self, path: &str, group: &Document) -> Result<bool> {
        match node::read_consolidated(&self.folder(path)?, group) {
            // The target gets a sound copy.
            Err(Error::Metadata { .. }) => Ok(true),
            copy => Ok(copy?.is_some()),
        }
    }

    fn array_at(&self, path: &str) -> Result<Chunks> {
        let folder = self.folder(path)?;
        let metadata = node::load_array(&folder)?;
        Chunks::new(folder, metadata)
    }
}
