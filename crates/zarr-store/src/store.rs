use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use crate::protocol::{Removal, Stamp};
use crate::{Backoff, Error, Hint, Object, Result, Traits};

/// A map from keys to bytes.
///
/// A key is made of names joined by `/`. No name is empty, `.` or `..`, so a key never leaves the root. A
/// prefix is empty, or a key followed by `/`.
///
/// Only [`open`](Self::open), [`update`](Self::update) and [`list`](Self::list) must be written;
/// [`BufferedUpdate`](crate::BufferedUpdate) does most of `update`. Every method blocks, and may be called
/// from many threads at once.
pub trait Store: Send + Sync + Debug {
    /// The present version of `key`, or `None` if it is certainly absent. Any doubt is an error.
    fn open(&self, key: &str) -> Result<Option<Arc<dyn Object>>>;

    /// Starts to replace `key`. A store that [locks](Traits::locks) waits here for other writers.
    ///
    /// After [`Error::Interrupted`], call it again.
    fn update(&self, key: &str) -> Result<Box<dyn Update + '_>>;

    /// Every key that starts with `prefix`, in full and sorted.
    fn list(&self, prefix: &str) -> Result<Vec<String>>;

    /// As [`open`](Self::open), knowing what will be read first, so that one request can do both.
    fn open_with(&self, key: &str, _hint: Hint<'_>) -> Result<Option<Arc<dyn Object>>> {
        self.open(key)
    }

    /// The names directly below `prefix`, without it, sorted. Those of folders end in `/`.
    fn list_dir(&self, prefix: &str) -> Result<Vec<String>> {
        let keys = self.list(prefix)?;
        let below = keys.iter().filter_map(|key| key.strip_prefix(prefix)?.split_inclusive('/').next());
        let mut names: Vec<&str> = below.collect();
        names.dedup();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    /// Deletes every key that starts with `prefix`. It is not atomic.
    fn delete_prefix(&self, prefix: &str) -> Result<()> {
        self.list(prefix)?.iter().try_for_each(|key| self.delete(key))
    }

    /// Removes what killed writers left below `prefix`, and returns its size in bytes.
    fn sweep(&self, _prefix: &str) -> Result<u64> {
        Ok(0)
    }

    /// Whether an update of `key` may be in progress. It may err towards `true`.
    fn is_locked(&self, _key: &str) -> Result<bool> {
        Ok(true)
    }

    /// Makes the names of `keys` survive a power loss, after they were committed or deleted.
    fn sync_folders(&self, _keys: &[String]) -> Result<()> {
        Ok(())
    }

    /// The store one folder up, and the name that this store's root has in it.
    fn parent(&self) -> Option<(Arc<dyn Store>, String)> {
        None
    }

    /// Where the store is, for messages. It holds no secret.
    ///
    /// A store over a folder should give its absolute path: that is how symbolic links in it are recognised.
    fn location(&self) -> String {
        std::any::type_name::<Self>().to_owned()
    }

    /// What the store can do, and how it is best read.
    ///
    /// The default is right whether updates lock their key or fail at their commit. A store whose locks hold
    /// against every writer can return [`Traits::local`], which spares each change of shape one write.
    fn traits(&self) -> Traits {
        Traits::assumed()
    }

    /// Whether [`Update::append`] can work here.
    fn can_append(&self) -> bool {
        false
    }

    /// The whole value of `key`. One of more than `limit` bytes is [`Error::Unsupported`].
    fn get(&self, key: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        Backoff::retry(|| {
            self.open_with(key, Hint::Whole)?.map(|object| object.to_vec(key, limit)).transpose()
        })
    }

    /// Replaces `key`, whatever it holds, durably.
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        Backoff::retry(|| {
            let mut update = self.update(key)?;
            update.write(value)?;
            update.commit(true)
        })?;
        self.sync_folders(&[key.to_owned()])
    }

    /// Deletes `key`, if it is there.
    fn delete(&self, key: &str) -> Result<()> {
        Backoff::retry(|| self.update(key)?.delete())
    }
}

/// The next value of one key, written from start to end. Dropping it changes nothing and leaves nothing.
///
/// Once [`current`](Self::current) has been called, the update takes effect only on top of that version.
/// Otherwise it is a blind write, which replaces whatever is there. Either may end in [`Error::Changed`].
pub trait Update: Send {
    /// The version being replaced. Other threads may read it while this one writes.
    fn current(&mut self) -> Result<Option<Arc<dyn Object>>>;

    /// Adds `bytes` to the new value.
    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    /// Adds a range of the [`current`](Self::current) value to the new one.
    fn copy(&mut self, range: Range<u64>) -> Result<()>;

    /// Overwrites the first bytes that were written. Call it at most once, just before the commit.
    fn write_head(&mut self, bytes: &[u8]) -> Result<()>;

    /// Replaces the key atomically. With `sync` the bytes reach the disk first; for the name, see
    /// [`Store::sync_folders`].
    ///
    /// After [`Error::Changed`], wait with a [`Backoff`] and start again.
    fn commit(self: Box<Self>, sync: bool) -> Result<()>;

    /// Deletes the key, on the same condition as [`commit`](Self::commit).
    fn delete(self: Box<Self>) -> Result<()>;

    /// Makes the update depend on the present version, as [`current`](Self::current) does, for a writer that will
    /// not copy from it. The commit then also voids every other update of that version, even if it stores equal bytes.
    #[doc(hidden)]
    fn supersede(&mut self) -> Result<Option<Arc<dyn Object>>> {
        self.current()
    }

    /// Bytes to put into the value where they mean nothing, if the store derives its versions from values.
    #[doc(hidden)]
    fn stamp(&mut self) -> Option<Stamp> {
        None
    }

    /// Whether [`delete`](Self::delete) is called for, and safe from other writers' requests.
    #[doc(hidden)]
    fn removal(&mut self) -> Result<Removal> {
        Ok(Removal::Safe)
    }

    /// Where appended chunks would start, or `None` if appending to this key is not safe.
    fn append_offset(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Adds `chunks` at the [offset](Self::append_offset), then padding, then `index`, all or nothing.
    ///
    /// After `true`, drop the update. After `false` nothing was done, and it can still replace the key.
    fn append(&mut self, _chunks: &[u8], _index: &[u8], _sync: bool) -> Result<bool> {
        Ok(false)
    }
}

/// The version that [`Update::copy`] reads `range` from.
pub(crate) fn copy_source<'a, T: Object + ?Sized>(
    key: &str,
    current: Option<&'a T>,
    range: &Range<u64>,
) -> Result<&'a T> {
    current
        .filter(|object| range.start <= range.end && range.end <= object.size())
        .ok_or_else(|| Error::Invalid(format!("{key}: there are no bytes {range:?} to copy")))
}

/// Refuses an [`Update::write_head`] that is longer than what was written.
pub(crate) fn check_head(key: &str, head: &[u8], written: u64) -> Result<()> {
    if head.len() as u64 > written {
        return Err(Error::Invalid(format!("{key}: cannot overwrite {} bytes of {written}", head.len())));
    }
    Ok(())
}
