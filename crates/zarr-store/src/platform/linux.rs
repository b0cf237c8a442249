//! Hints and copies that only make things faster. The kernel is free to refuse each.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::IoSliceMut;
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::AsRawFd;

use rustix::fs::{Advice, copy_file_range, fadvise, fstatfs};
use rustix::io::{Errno, ReadWriteFlags, preadv2};
use rustix::mm;

use super::unix::Reader;

/// The magic number of the file system that holds `file`.
pub(super) fn file_system(file: &File) -> Option<u64> {
    u64::try_from(fstatfs(file).ok()?.f_type).ok()
}

pub(super) const EXT4: u64 = 0xEF53;

/// Whether [`copy`] is the quickest way into `file`. ext4 shares no blocks, and there the kernel's copy
/// takes about half as long again as large reads and writes.
pub(crate) fn copies_well(file: &File) -> bool {
    file_system(file) != Some(EXT4)
}

/// Copies inside the kernel, and returns how many bytes. At 0 the caller must copy by hand, which
/// also reports any real error.
pub(crate) fn copy(from: &Reader, range: Range<u64>, to: &File, mut offset: u64) -> u64 {
    let (mut start, length) = (range.start, (range.end - range.start) as usize);
    copy_file_range(&from.0, Some(&mut start), to, Some(&mut offset), length).unwrap_or(0) as u64
}

/// Starts writing `range` to the disk, without waiting.
pub(crate) fn start_writeback(file: &File, range: Range<u64>) {
    let (offset, length) = (range.start as _, (range.end - range.start) as _);
    // SAFETY: the descriptor is open, and the call takes no pointer.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, length, libc::SYNC_FILE_RANGE_WRITE) };
}

pub(crate) fn prefetch(file: &Reader, range: Range<u64>) {
    if let Some(length) = NonZeroU64::new(range.end.saturating_sub(range.start)) {
        let _ = fadvise(&file.0, range.start, Some(length), Advice::WillNeed);
    }
}

pub(crate) fn is_resident(file: &Reader, offset: u64) -> bool {
    preadv2(&file.0, &mut [IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT) != Err(Errno::AGAIN)
}

/// Asks for the pages of 2 MiB that lie wholly in `bytes` to be huge ones.
pub fn use_huge_pages(bytes: &[u8]) {
    advise(bytes, 2 << 20, mm::Advice::LinuxHugepage);
}

/// Faults in the pages that lie wholly in `bytes`, for writing.
pub fn populate_pages(bytes: &[u8]) {
    // Where pages are larger, the kernel refuses a start that is not on one.
    advise(bytes, 4096, mm::Advice::LinuxPopulateWrite);
}

fn advise(bytes: &[u8], page: usize, advice: mm::Advice) {
    let pages = bytes.get(bytes.as_ptr().align_offset(page)..).unwrap_or_default();
    if pages.len() >= page {
        // SAFETY: both callers change how the pages are backed, never what they hold.
        _ = unsafe { mm::madvise(pages.as_ptr().cast_mut().cast(), pages.len() / page * page, advice) };
    }
}
