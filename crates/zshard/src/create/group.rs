//! New groups.

use zarr_meta::{Attributes, Document, Format};

use super::{member_format, writable_place};
use crate::node::{self, Place};
use crate::{Group, Location, Options, Result};

/// Describes a new group.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct GroupBuilder {
    format: Option<Format>,
    attributes: Attributes,
    overwrite: bool,
}

impl GroupBuilder {
    /// A group without attributes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the version of Zarr. The default is v3, or that of the [`Group`] that creates it.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Sets the attributes.
    pub fn attributes(self, attributes: Attributes) -> Self {
        Self { attributes, ..self }
    }

    /// Whether an array or group that is there is deleted first. A folder of other files never is.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Stores the group, and opens it for writing.
    pub fn create(&self, location: impl Into<Location>, options: &Options) -> Result<Group> {
        self.create_at(writable_place(location.into(), options)?, None)
    }

    pub(crate) fn create_at(&self, place: Place, parent: Option<Format>) -> Result<Group> {
        let format = member_format(self.format, parent)?.unwrap_or_default();
        let document = Document::group(format, self.attributes.clone());
        let seen = node::changes();
        node::create(&place, &document, self.overwrite)?;
        Group::from_stored(place, document, seen)
    }
}
