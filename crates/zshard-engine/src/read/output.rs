//! The views that a read fills from several threads.
#![allow(unsafe_code)]

use ndslice::{Selection, ViewMut};

pub(super) struct Outputs<'a, 'v>(&'a [(Selection, ViewMut<'v>)]);

impl<'a, 'v> Outputs<'a, 'v> {
    pub(super) fn new(requests: &'a mut [(Selection, ViewMut<'v>)]) -> Self {
        Self(requests)
    }

    /// The view of one request. Use it only through the pieces that this thread was handed.
    #[inline]
    pub(super) fn view(&self, request: usize) -> ViewMut<'_> {
        // SAFETY: `new` borrowed the views exclusively. Each element of a view belongs to one piece
        // of its plan, and a read hands each piece to one job, so no two threads meet.
        unsafe { self.0[request].1.alias() }
    }
}
