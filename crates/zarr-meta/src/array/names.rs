//! Changing an array's dimension names, wherever its format keeps them.

use super::{ArrayMetadata, check_names, xarray};
use crate::error::Result;
use crate::{Format, Json};

impl ArrayMetadata {
    /// Names the axes, each with a string or `null`. No names at all remove those that there are.
    pub fn set_dimension_names(&mut self, names: &[Json]) -> Result<()> {
        let names = (!names.is_empty()).then(|| Json::Array(names.to_vec()));
        if let Some(names) = &names {
            check_names(names, self.shape().len()).map_err(|error| error.within("dimension_names"))?;
        }
        let (members, key) = match self.format() {
            Format::V2 => (self.document.attributes_mut(), xarray::DIMENSIONS),
            Format::V3 => (&mut self.document.fields, "dimension_names"),
        };
        match names {
            Some(names) => members.insert(key.to_owned(), names),
            None => members.shift_remove(key),
        };
        Ok(())
    }
}
