//! The copy of a hierarchy's metadata that a group keeps, so that one read describes all of it.

use crate::document::{CONSOLIDATED, ZARRAY, ZATTRS, ZGROUP, attributes_from};
use crate::error::{Result, invalid};
use crate::json::{Attributes, Json, brief, object};
use crate::{Document, Format, NodeKind};

/// Consolidated metadata: v2's `.zmetadata`, or the `consolidated_metadata` of a v3 group.
///
/// Paths are relative to the group, as in `a/b`; the empty path is the group itself. Entries stay as they were
/// read until they are asked for, so one that is damaged does no harm to the others.
#[derive(Debug, Clone, PartialEq)]
pub struct Consolidated {
    format: Format,
    /// The content of [`Format::consolidated_key`], with the entries taken out.
    envelope: Attributes,
    /// v3: documents by path. v2: the content of each file, by its key.
    entries: Attributes,
}

impl Consolidated {
    /// Consolidated metadata of `group`, with nothing below it yet.
    pub fn new(group: &Document) -> Self {
        let envelope = object! {"zarr_consolidated_format": 1};
        let mut this = Self { format: group.format(), envelope, entries: Attributes::new() };
        this.insert("", group);
        this
    }

    /// From the content of [`Format::consolidated_key`]; `None` if that holds no consolidated metadata.
    pub fn from_json(format: Format, json: Json) -> Result<Option<Self>> {
        let mut envelope = json.into_object()?;
        let holder = match format {
            Format::V2 => &mut envelope,
            Format::V3 => match envelope.get_mut(CONSOLIDATED) {
                Some(Json::Object(holder)) if holder.get("kind") == Some(&"inline".into()) => holder,
                _ => return Ok(None),
            },
        };
        let entries = holder.get_mut("metadata").ok_or_else(|| invalid!("the key \"metadata\" is missing"));
        let entries = entries.and_then(|entries| std::mem::take(entries).into_object());
        let entries = entries.map_err(|error| error.within("consolidated metadata"))?;
        Ok(Some(Self { format, envelope, entries }))
    }

    /// The new content of [`Format::consolidated_key`].
    pub fn to_json(&self) -> Json {
        let mut entries = self.entries.clone();
        // Some releases of zarr-python need parents before children, and siblings next to each other.
        entries.sort_by_cached_key(|key, _| {
            (key.matches('/').count(), key.split('/').map(str::to_owned).collect::<Vec<_>>())
        });
        let mut envelope = self.envelope.clone();
        match self.format {
            Format::V2 => envelope.insert("metadata".to_owned(), entries.into()),
            Format::V3 => envelope.insert(CONSOLIDATED.to_owned(), inline(entries)),
        };
        envelope.into()
    }

    /// The format of the group and of all that is below it.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The paths of all nodes below the group, sorted with each group just before its members.
    pub fn paths(&self) -> Vec<&str> {
        let keys = self.entries.keys().map(String::as_str);
        let mut paths: Vec<&str> = match self.format {
            Format::V3 => keys.collect(),
            Format::V2 => keys
                .filter_map(|key| key.rsplit_once('/'))
                .filter_map(|(path, name)| [ZARRAY, ZGROUP].contains(&name).then_some(path))
                .collect(),
        };
        // A path that climbs out of the group names no member of it.
        paths.retain(|path| !path.split('/').any(|name| matches!(name, "" | "." | "..")));
        paths.sort_by(|a, b| a.split('/').cmp(b.split('/')));
        paths.dedup();
        paths
    }

    /// The node at `path`. A group comes without consolidated metadata of its own.
    pub fn get(&self, path: &str) -> Result<Option<Document>> {
        let found = match self.format {
            Format::V2 => self.get_v2(path),
            Format::V3 => self.get_v3(path),
        };
        found.map_err(|error| error.within(format_args!("consolidated entry {}", brief(&path.into()))))
    }

    fn get_v2(&self, path: &str) -> Result<Option<Document>> {
        let file = |name| self.entries.get(&join(path, name)).cloned();
        let Some((name, json)) = [ZARRAY, ZGROUP].into_iter().find_map(|name| Some((name, file(name)?)))
        else {
            return Ok(None);
        };
        let mut document = Document::from_key(name, json)?;
        document.fields.shift_remove(CONSOLIDATED);
        *document.attributes_mut() = attributes_from(file(ZATTRS))?;
        Ok(Some(document))
    }

    fn get_v3(&self, path: &str) -> Result<Option<Document>> {
        let json = if path.is_empty() {
            Some(self.envelope.clone().into())
        } else {
            self.entries.get(path).cloned()
        };
        let mut document = json.map(Document::from_json).transpose()?;
        if let Some(document) = &mut document {
            document.fields.shift_remove(CONSOLIDATED);
        }
        Ok(document)
    }

    /// Adds or replaces the node at `path`, and leaves what is below it. A node of another format is no member
    /// of this hierarchy, and is left out.
    pub fn insert(&mut self, path: &str, document: &Document) {
        if document.format() != self.format {
            return self.remove(path);
        }
        if self.format == Format::V2 {
            for name in [ZARRAY, ZGROUP].into_iter().filter(|name| *name != document.key()) {
                self.entries.swap_remove(&join(path, name));
            }
            let keys = document.keys().into_iter().map(|name| join(path, name));
            return self.entries.extend(keys.zip(document.contents()));
        }
        let mut fields = document.to_json().into_object().unwrap_or_default();
        if document.kind() == NodeKind::Group {
            // The members are listed flat. The empty list tells zarr-python not to look for more in the store.
            fields.insert(CONSOLIDATED.to_owned(), inline(Attributes::new()));
        }
        if path.is_empty() {
            self.envelope = fields;
        } else {
            self.entries.insert(path.to_owned(), fields.into());
        }
    }

    /// Removes the node at `path` and all below it.
    pub fn remove(&mut self, path: &str) {
        let below =
            |key: &str| key.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.entries.retain(|key, _| !below(key));
    }
}

fn inline(entries: Attributes) -> Json {
    object! {"kind": "inline", "must_understand": false, "metadata": entries}.into()
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") }
}
