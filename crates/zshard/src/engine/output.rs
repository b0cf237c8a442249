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

/// Memory for a result, on huge pages if it is large: faults on small ones would cost more than
/// decoding does.
pub(crate) fn allocate<T: bytemuck::Pod>(count: usize) -> crate::Result<Vec<T>> {
    let elements: Vec<T> = super::workspace::zeroed(count)?;
    #[cfg(target_os = "linux")]
    if size_of_val(elements.as_slice()) >= 4 << 20 {
        let (bytes, page) = (bytemuck::cast_slice::<T, u8>(&elements), rustix::param::page_size());
        let pages = &bytes[bytes.as_ptr().align_offset(page)..];
        // SAFETY: this advice changes how the pages are backed, never what they hold.
        _ = unsafe {
            rustix::mm::madvise(pages.as_ptr() as _, pages.len(), rustix::mm::Advice::LinuxHugepage)
        };
    }
    Ok(elements)
}
