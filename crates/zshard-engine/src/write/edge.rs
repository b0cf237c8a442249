//! What lies past an array's edge, where an append may be writing.

use crate::call::{Call, Origin};
use crate::{Result, node};

impl Call<'_> {
    /// Whether the store has the shape that this call works with.
    pub(crate) fn shape_is_stored(&self) -> Result<bool> {
        Ok(self.origin == Origin::Given
            || self.io(|| node::load_array(self.folder))?.shape() == self.layout.shape())
    }

    /// Whether what lies past the array's edge may be discarded, asked with a shard's update in hand.
    ///
    /// An append that wrote there before this update began either still holds the metadata's lock,
    /// or has stored its shape. One that writes later merges with what this update stores. Stores
    /// without locks record the shape first.
    pub(crate) fn edge_is_settled(&self) -> Result<bool> {
        let key = node::array_key(self.folder, &self.layout.metadata);
        if self.origin == Origin::Stored && self.traits.locks() && self.folder.store.is_locked(&key)? {
            return Ok(false);
        }
        self.shape_is_stored()
    }
}
