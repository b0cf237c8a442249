//! The pages of large results. Faulting them in can cost more than decoding does.
#![allow(unsafe_code)]

use ndslice::{Selection, ViewMut};
use smallvec::SmallVec;

use crate::Result;
use crate::schedule::{Workers, zeroed};

const HUGE_PAGE: usize = 2 << 20;

/// The sizes of outputs that are worth a system call, and that one thread faults in without holding up others.
const FEW_PAGES: std::ops::RangeInclusive<usize> = 16 << 10..=128 << 10;

/// Memory for a result, on huge pages if it is large.
pub fn allocate<T: bytemuck::Pod>(count: usize) -> Result<Vec<T>> {
    let elements: Vec<T> = zeroed(count)?;
    advise(bytemuck::cast_slice(&elements), Advice::Huge);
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
        advise(shares[number], Advice::Populate);
        Ok(())
    })
}

enum Advice {
    Huge,
    Populate,
}

/// Advises on the pages that lie wholly in `bytes`. The kernel is free to refuse.
#[cfg(target_os = "linux")]
fn advise(bytes: &[u8], advice: Advice) {
    use rustix::mm::{Advice as Kernel, madvise};
    let (advice, page) = match advice {
        Advice::Huge => (Kernel::LinuxHugepage, HUGE_PAGE),
        // Where pages are larger, the kernel refuses a start that is not on one.
        Advice::Populate => (Kernel::LinuxPopulateWrite, 4096),
    };
    let pages = bytes.get(bytes.as_ptr().align_offset(page)..).unwrap_or_default();
    if pages.len() >= page {
        // SAFETY: both change how the pages are backed, never what they hold.
        _ = unsafe { madvise(pages.as_ptr().cast_mut().cast(), pages.len() / page * page, advice) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise(_: &[u8], _: Advice) {}
