//! The system calls that the standard library lacks.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// Runs one command on the lock of a whole file, and returns the kind of lock that the call left in it.
///
/// These locks belong to the open file, not the process, so they hold between threads too.
fn lock_command(file: &File, command: libc::c_int, kind: libc::c_short) -> io::Result<libc::c_short> {
    // SAFETY: `flock` is plain integers. Zeros mean the whole file, and no process id, as is required.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind;
    // SAFETY: the descriptor is open, and each of these commands takes a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type),
    }
}

const LOCKED: libc::c_short = libc::F_WRLCK as _;
const UNLOCKED: libc::c_short = libc::F_UNLCK as _;

/// Waits for the lock, through any signal.
pub(super) fn lock(file: &File) -> io::Result<()> {
    loop {
        match lock_command(file, libc::F_OFD_SETLKW, LOCKED) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map(drop),
        }
    }
}

/// Takes the lock if it is free.
pub(super) fn try_lock(file: &File) -> io::Result<bool> {
    match lock_command(file, libc::F_OFD_SETLK, LOCKED) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        result => result.map(|_| true),
    }
}

pub(super) fn unlock(file: &File) -> io::Result<()> {
    lock_command(file, libc::F_OFD_SETLK, UNLOCKED).map(drop)
}

pub(super) fn is_locked(file: &File) -> io::Result<bool> {
    Ok(lock_command(file, libc::F_OFD_GETLK, LOCKED)? != UNLOCKED)
}

/// Runs `sync`, which is one of [`File`]'s, or a plain `fsync` where the file system lacks that.
///
/// On macOS they are `F_FULLFSYNC`, which SMB and WebDAV mounts, among others, refuse.
pub fn flush(file: &File, sync: fn(&File) -> io::Result<()>) -> io::Result<()> {
    match sync(file) {
        Err(error) if is_unsupported(&error) => Ok(rustix::io::retry_on_intr(|| rustix::fs::fsync(file))?),
        result => result,
    }
}

/// File systems differ in how they say so.
pub(super) fn is_unsupported(error: &io::Error) -> bool {
    let codes = [libc::ENOTSUP, libc::EOPNOTSUPP, libc::ENOTTY, libc::EINVAL, libc::ENOSYS];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Reads `length` bytes at `offset` into the spare capacity of `buffer`, which is not zeroed first.
pub(super) fn read_append(file: &File, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
    let mut done = 0;
    while done < length {
        let spare = &mut buffer.spare_capacity_mut()[done..length];
        let (read, _) = rustix::io::retry_on_intr(|| {
            rustix::io::pread(file, &mut *spare, offset + done as u64)
                .map(|(read, rest)| (read.len(), rest.len()))
        })?;
        if read == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        done += read;
    }
    // SAFETY: the reads above initialised the `length` bytes after the end.
    unsafe { buffer.set_len(buffer.len() + length) };
    Ok(())
}

#[cfg(target_os = "linux")]
mod platform {
    use std::io::IoSliceMut;
    use std::num::NonZeroU64;

    use rustix::fs::{Advice, copy_file_range, fadvise, fstatfs};
    use rustix::io::{Errno, ReadWriteFlags, preadv2};

    use super::*;

    /// The magic number of the file system that holds `file`.
    pub(in crate::file) fn file_system(file: &File) -> Option<u64> {
        u64::try_from(fstatfs(file).ok()?.f_type).ok()
    }

    pub(in crate::file) const EXT4: u64 = 0xEF53;

    /// Whether [`copy`] is the quickest way into `file`. ext4 shares no blocks, and there the kernel's copy
    /// takes about half as long again as large reads and writes.
    pub(in crate::file) fn copies_well(file: &File) -> bool {
        file_system(file) != Some(EXT4)
    }

    /// Copies inside the kernel, and returns how many bytes. At 0 the caller must copy by hand, which
    /// also reports any real error.
    pub(in crate::file) fn copy(from: &File, range: Range<u64>, to: &File, mut offset: u64) -> u64 {
        let (mut start, length) = (range.start, (range.end - range.start) as usize);
        copy_file_range(from, Some(&mut start), to, Some(&mut offset), length).unwrap_or(0) as u64
    }

    /// Starts writing `range` to the disk, without waiting.
    pub(in crate::file) fn start_writeback(file: &File, range: Range<u64>) {
        let (offset, length) = (range.start as _, (range.end - range.start) as _);
        // SAFETY: the descriptor is open, and the call takes no pointer.
        unsafe { libc::sync_file_range(file.as_raw_fd(), offset, length, libc::SYNC_FILE_RANGE_WRITE) };
    }

    pub(in crate::file) fn prefetch(file: &File, range: Range<u64>) {
        if let Some(length) = NonZeroU64::new(range.end.saturating_sub(range.start)) {
            let _ = fadvise(file, range.start, Some(length), Advice::WillNeed);
        }
    }

    pub(in crate::file) fn is_resident(file: &File, offset: u64) -> bool {
        preadv2(file, &mut [IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT) != Err(Errno::AGAIN)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::*;

    pub(in crate::file) fn copies_well(_file: &File) -> bool {
        false
    }

    pub(in crate::file) fn copy(_from: &File, _range: Range<u64>, _to: &File, _offset: u64) -> u64 {
        0
    }

    pub(in crate::file) fn start_writeback(_file: &File, _range: Range<u64>) {}

    pub(in crate::file) fn prefetch(_file: &File, _range: Range<u64>) {}

    pub(in crate::file) fn is_resident(_file: &File, _offset: u64) -> bool {
        true
    }
}

pub(super) use platform::*;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_full_sync_becomes_a_plain_one_and_a_failed_one_stays_failed() {
        fn fails<const CODE: i32>(_: &File) -> io::Result<()> {
            Err(io::Error::from_raw_os_error(CODE))
        }
        let file = tempfile::tempfile().unwrap();
        for refusal in [fails::<{ libc::ENOTSUP }>, fails::<{ libc::ENOTTY }>, fails::<{ libc::EINVAL }>] {
            flush(&file, refusal).unwrap();
        }
        assert_eq!(flush(&file, fails::<{ libc::EIO }>).unwrap_err().raw_os_error(), Some(libc::EIO));
        // A pipe cannot be synced, which shows that the plain call is made.
        let pipe = File::from(std::os::fd::OwnedFd::from(io::pipe().unwrap().1));
        assert!(flush(&pipe, fails::<{ libc::ENOTTY }>).is_err());
    }
}
