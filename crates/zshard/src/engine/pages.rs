//! The pages of large results. Faulting them in can cost more than decoding does.
#![allow(unsafe_code)]

use ndslice::ViewMut;

use super::Crew;
use super::workspace::zeroed;
use crate::Result;

const HUGE_PAGE: usize = 2 << 20;

/// Memory for a result, on huge pages if it is large.
pub(crate) fn allocate<T: bytemuck::Pod>(count: usize) -> Result<Vec<T>> {
    let elements: Vec<T> = zeroed(count)?;
    advise(bytemuck::cast_slice(&elements), Advice::Huge);
    Ok(elements)
}

/// Has each thread fault in its own share of a large output. Left to the scatter, threads at work on
/// neighbouring chunks would meet on every page, and the kernel would zero it once for each.
pub(super) fn prepare(crew: &Crew, view: &mut ViewMut<'_>) -> Result<()> {
    const SHARE: usize = 4 * HUGE_PAGE;
    let Some(bytes) = view.as_dense().filter(|bytes| bytes.len() >= 4 * SHARE && crew.threads() > 1) else {
        return Ok(());
    };
    let shares: Vec<&[u8]> = bytes[bytes.as_ptr().align_offset(HUGE_PAGE)..].chunks(SHARE).collect();
    crew.for_each(shares.len(), SHARE, |number| {
        advise(shares[number], Advice::Populate);
        Ok(())
    })
}

enum Advice {
    Huge,
    Populate,
}

/// Advises on the huge pages that lie wholly in `bytes`. The kernel is free to refuse.
#[cfg(target_os = "linux")]
fn advise(bytes: &[u8], advice: Advice) {
    use rustix::mm::{Advice as Kernel, madvise};
    let pages = bytes.get(bytes.as_ptr().align_offset(HUGE_PAGE)..).unwrap_or_default();
    if pages.len() >= HUGE_PAGE {
        let advice = match advice {
            Advice::Huge => Kernel::LinuxHugepage,
            Advice::Populate => Kernel::LinuxPopulateWrite,
        };
        // SAFETY: both change how the pages are backed, never what they hold.
        _ = unsafe { madvise(pages.as_ptr().cast_mut().cast(), pages.len() / HUGE_PAGE * HUGE_PAGE, advice) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise(_: &[u8], _: Advice) {}
