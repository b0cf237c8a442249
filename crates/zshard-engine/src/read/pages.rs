//! The pages of large results. Faulting them in can cost more than decoding does.

use ndslice::{Selection, ViewMut};
use smallvec::SmallVec;
use zarr_store::platform::{populate_pages, use_huge_pages};

use crate::Result;
use crate::schedule::{Workers, zeroed};

const HUGE_PAGE: usize = 2 << 20;

/// The sizes of outputs that are worth a system call, and that one thread faults in without holding up others.
const FEW_PAGES: std::ops::RangeInclusive<usize> = 16 << 10..=128 << 10;

/// Memory for a result, on huge pages if it is large.
pub fn allocate<T: bytemuck::Pod>(count: usize) -> Result<Vec<T>> {
    let elements: Vec<T> = zeroed(count)?;
    use_huge_pages(bytemuck::cast_slice(&elements));
    Ok(elements)
}

/// Faults in the outputs' pages in bulk, which is cheaper than a trap for each. Each thread takes its own
/// share of a large one. Left to the scatter, threads at work on neighbouring chunks would meet on every
/// page, and the kernel would zero it once for each.
pub(super) fn prepare(workers: &Workers, requests: &mut [(Selection, ViewMut<'_>)]) -> Result<()> {
    const SHARE: usize = 4 * HUGE_PAGE;
    let mut shares = SmallVec::<[&[u8]; 1]>::new();
    for bytes in requests.iter_mut().filter_map(|(_, view)| view.as_dense()) {
        if FEW_PAGES.contains(&bytes.len()) {
            shares.push(bytes);
        } else if bytes.len() >= 4 * SHARE && workers.threads() > 1 {
            shares.extend(bytes[bytes.as_ptr().align_offset(HUGE_PAGE)..].chunks(SHARE));
        }
    }
    let cost = shares.iter().map(|share| share.len()).max().unwrap_or(0);
    workers.for_each(shares.len(), cost / 4, |number| {
        populate_pages(shares[number]);
        Ok(())
    })
}
