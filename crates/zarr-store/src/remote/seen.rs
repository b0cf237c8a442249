//! A remote key's version and history, as answers and requests carry them.

use object_store::{Attribute, Attributes, GetResult, ObjectMeta, UpdateVersion};

use crate::protocol::History;

/// The entry of an object's metadata that holds its [`History`].
pub(super) const HISTORY: &str = "zshardwrites";

/// The state of a key that an update was built on.
#[derive(Clone, Debug)]
pub(super) struct Seen {
    /// `None` if the key was absent.
    pub(super) version: Option<UpdateVersion>,
    pub(super) history: History,
}

impl Seen {
    pub(super) fn of(response: Option<&GetResult>) -> Self {
        let Some(GetResult { meta, attributes, .. }) = response else {
            return Self { version: None, history: History::absent() };
        };
        let text = attributes.get(&Attribute::Metadata(HISTORY.into())).map_or("", |text| text.as_ref());
        Self { version: Some(version_of(meta)), history: History::parse(text, (&meta.e_tag, &meta.version)) }
    }
}

pub(super) fn version_of(meta: &ObjectMeta) -> UpdateVersion {
    UpdateVersion { e_tag: meta.e_tag.clone(), version: meta.version.clone() }
}

pub(super) fn attributes(history: &History) -> Attributes {
    Attributes::from_iter([(Attribute::Metadata(HISTORY.into()), history.to_string())])
}
