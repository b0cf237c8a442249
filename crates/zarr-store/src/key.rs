use std::fmt;

use smallvec::SmallVec;

use crate::{Error, Result};

/// Ends the name of the file that locks a key and receives its next value. It is tensorstore's.
pub(crate) const LOCK_SUFFIX: &str = ".__lock";

/// Refuses a key that could leave the store's root or be taken for a lock file.
pub(crate) fn check_key(key: &str) -> Result<()> {
    let is_bad = |part: &[u8]| matches!(part, b"" | b"." | b"..") || part.contains(&0);
    if key.as_bytes().split(|&byte| byte == b'/').any(is_bad) || key.ends_with(LOCK_SUFFIX) {
        return Err(Error::Invalid(format!("{key:?} is not a valid key")));
    }
    Ok(())
}

/// Refuses a prefix that is neither empty nor a key followed by `/`.
pub(crate) fn check_prefix(prefix: &str) -> Result<()> {
    if prefix.is_empty() || prefix.strip_suffix('/').is_some_and(|key| check_key(key).is_ok()) {
        return Ok(());
    }
    Err(Error::Invalid(format!("{prefix:?} is not a valid prefix: it must be empty, or a key and a '/'")))
}

/// A copy of a key, kept for error messages. Keys of ordinary length cost no allocation.
#[derive(Clone)]
pub(crate) struct Key(SmallVec<[u8; 64]>);

impl Key {
    pub(crate) fn new(key: &str) -> Self {
        Self(SmallVec::from_slice(key.as_bytes()))
    }

    pub(crate) fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("copied from a str")
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
