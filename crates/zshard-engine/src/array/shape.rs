//! Changing an array's shape.
//!
//! What lies past the stored shape may be anything, since a writer can be killed at any step. So a
//! region is cleared or written *before* the shape that shows it is stored, under the metadata's lock.

use std::ops::Range;

use ndarray::{ArrayRef, Dimension};
use ndslice::{Selection, View};
use zarr_codecs::Heap;
use zarr_meta::ArrayMetadata;

use super::Array;
use crate::call::Access;
use crate::layout::Layout;
use crate::write;
use crate::write::maintain;
use crate::{Element, Error, Result, node};

impl Array {
    /// Gives the array a new shape. What is cut off is deleted, and what is added reads as the fill
    /// value. The cost follows the stored shards, not the shape.
    ///
    /// # Errors
    /// If the array is read-only or has another rank, or the store fails.
    pub fn resize(&self, shape: &[u64]) -> Result<()> {
        let folder = &self.state.folder;
        folder.require_writable()?;
        let mut held = self.exclusive()?;
        self.store_held(&mut held)?;
        let mut before = Vec::new();
        let mut metadata = node::update_array(&self.folder(), |metadata| {
            self.require_alike(&self.metadata(), metadata)?;
            let old = metadata.clone();
            self.reshape(metadata, shape)?;
            before = old.shape().to_vec();
            self.clear(old, |axis| shape[axis] > before[axis])
        })?;
        self.adopt(&mut held, metadata.clone())?;
        if shape.iter().zip(&before).any(|(new, old)| new < old) {
            metadata = node::update_array(&self.folder(), |now| {
                self.clear(now.clone(), |axis| shape[axis] < before[axis])
            })?;
        }
        self.adopt(&mut held, metadata)
    }

    /// Adds `values` at the end of `axis`, and gives the positions that they got. Appends from
    /// other threads and processes each get their own.
    ///
    /// # Errors
    /// If the array is read-only, the values do not fit it, or the store fails. The shape and the
    /// values then are as before, unless the error says that the change is stored and only
    /// consolidated metadata is out of date.
    pub fn append<T: Element, D: Dimension>(
        &self,
        values: &ArrayRef<T, D>,
        axis: usize,
    ) -> Result<Range<u64>> {
        let heap = crate::element::heap_for::<T>(&self.metadata())?;
        T::with_view(values, heap.as_ref(), |view| self.append_view(&view, axis, heap.as_ref()))
    }

    /// As [`append`](Self::append), from elements of a fixed size in native byte order.
    ///
    /// # Errors
    /// As [`append`](Self::append), and for variable-length types.
    pub fn append_from(&self, values: View<'_>, axis: usize) -> Result<Range<u64>> {
        self.append_view(&values, axis, None)
    }

    fn append_view(&self, values: &View<'_>, axis: usize, heap: Option<&Heap>) -> Result<Range<u64>> {
        let folder = &self.state.folder;
        folder.require_writable()?;
        let mut held = self.exclusive()?;
        self.store_held(&mut held)?;
        let fill = |metadata: &ArrayMetadata, rows: &Range<u64>| {
            let selection = (0..axis).fold(Selection::all(), |all, _| all.range(..)).range(rows.clone());
            let layout = Layout::compile(folder, metadata.clone())?;
            write::write(&self.call(&layout, Access::Write)?.with_heap(heap)?, &[(selection, values.clone())])
        };

        // Without locks, only storing the shape can claim the rows, so there it comes first.
        let locks = folder.store.traits().locks();
        let mut rows = 0..0;
        let metadata = node::update_array_alone(&self.folder(), |metadata| {
            self.require_alike(&self.metadata(), metadata)?;
            let (old, shape) = (metadata.clone(), extended(metadata, values, axis)?);
            rows = old.shape()[axis]..shape[axis];
            self.reshape(metadata, &shape)?;
            if locks {
                fill(metadata, &rows).inspect_err(|_| _ = self.clear(old, |a| a == axis))
            } else {
                Ok(())
            }
        })?;
        if !locks {
            fill(&metadata, &rows).inspect_err(|_| _ = self.give_back(axis, &rows))?;
        }
        let format = metadata.format();
        self.adopt(&mut held, metadata)?;
        node::node_edited(folder, format).map(|()| rows)
    }

    /// Takes claimed rows off the shape again, unless another append has followed them.
    fn give_back(&self, axis: usize, rows: &Range<u64>) -> Result<ArrayMetadata> {
        node::update_array(&self.state.folder, |metadata| {
            let mut shape = metadata.shape().to_vec();
            if shape.get(axis) == Some(&rows.end) {
                shape[axis] = rows.start;
            }
            self.reshape(metadata, &shape)
        })
    }

    /// Sets the shape, and checks that the result can be opened.
    fn reshape(&self, metadata: &mut ArrayMetadata, shape: &[u64]) -> Result<()> {
        metadata.set_shape(shape).map_err(|error| Error::InvalidArgument(error.to_string()))?;
        Layout::compile(&self.state.folder, metadata.clone()).map(drop)
    }

    /// Resets what lies past the shape in `metadata`, on the axes that `chosen` picks.
    fn clear(&self, metadata: ArrayMetadata, chosen: impl Fn(usize) -> bool) -> Result<()> {
        let lengths = metadata.shape().iter().enumerate();
        let limits: Vec<u64> =
            lengths.map(|(axis, &length)| if chosen(axis) { length } else { u64::MAX }).collect();
        if limits.iter().all(|&limit| limit == u64::MAX) {
            return Ok(());
        }
        let heap = crate::element::heap(&metadata);
        let layout = Layout::compile(&self.state.folder, metadata)?;
        maintain::clear_beyond(&self.call(&layout, Access::Write)?.with_heap(heap.as_ref())?, &limits)
    }
}

/// The array's shape with `values` added along `axis`.
fn extended(metadata: &ArrayMetadata, values: &View<'_>, axis: usize) -> Result<Vec<u64>> {
    let (mut shape, added) = (metadata.shape().to_vec(), values.shape());
    let fits =
        (0..shape.len()).all(|other| other == axis || added.get(other) == Some(&(shape[other] as usize)));
    if axis >= shape.len() || added.len() != shape.len() || !fits {
        let cause = format!("cannot append shape {added:?} along axis {axis} of shape {shape:?}");
        return Err(Error::InvalidArgument(cause));
    }
    shape[axis] = shape[axis].saturating_add(added[axis] as u64);
    Ok(shape)
}
