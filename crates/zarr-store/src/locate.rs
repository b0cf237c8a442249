//! From a path or URL to a store.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use crate::{Error, FileStore, Result, Store};

/// Opens the store at `location`. It need not exist yet.
///
/// | Location | Feature |
/// |---|---|
/// | A path, or `file:///path` | |
/// | `s3://`, `gs://` or `az://`, then `bucket/path`; `http://` or `https://` | `remote` |
/// | Any of those ending in `.zip`, or in `.zip/folder` | `zip` |
///
/// `options` holds credentials, endpoints and limits for remote stores. An unknown one is an error.
pub fn open(location: &str, options: &[(String, String)]) -> Result<Arc<dyn Store>> {
    let place = Place::parse(location)?;
    let ends = place.path.match_indices('/').map(|(slash, _)| slash).chain([place.path.len()]);
    let is_archive = |&end: &usize| {
        let path = &place.path[..end];
        path.to_ascii_lowercase().ends_with(".zip") && !place.local(path).is_some_and(|path| path.is_dir())
    };
    match ends.into_iter().find(is_archive) {
        Some(end) => place.open_archive(end, options),
        None => place.open_folder(place.path, options),
    }
}

/// `location` without a URL's user, password and query, which may be secret.
pub fn redact(location: &str) -> String {
    // A mistyped scheme counts too, since the error will print it.
    let url = location.split_once("://").filter(|(scheme, _)| !scheme.contains('/'));
    let Some((scheme, rest)) = url else { return location.to_owned() };
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    // What is no port begins a password that holds a '/' or a '?' unescaped.
    let port = authority.rsplit(['@', ']']).next().and_then(|host| host.split_once(':'));
    let with_user = if port.is_some_and(|(_, port)| port.parse::<u16>().is_err()) { rest } else { authority };
    let (user, rest) = rest.split_at(with_user.rfind('@').map_or(0, |at| at + 1));
    if user.contains('?') {
        // The '@' may as well be in a query, so either side may be secret.
        return format!("{scheme}://***");
    }
    format!("{scheme}://{}", &rest[..rest.find('?').filter(|_| scheme != "file").unwrap_or(rest.len())])
}

/// The file or folder on this machine that `location` names, unless it is remote or not valid.
pub fn local_path(location: &str) -> Option<PathBuf> {
    let place = Place::parse(location).ok()?;
    place.local(place.path)
}

/// Opens the store that holds the single file at `location`, and gives its key there. See [`open`].
pub fn open_folder_of(location: &str, options: &[(String, String)]) -> Result<(Arc<dyn Store>, String)> {
    let place = Place::parse(location)?;
    place.open_folder_of(place.path, options)
}

fn split_scheme(location: &str) -> Option<(&str, &str)> {
    let is_scheme =
        |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'+');
    location.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

/// A location in pieces. A plain path has only `path`.
struct Place<'a> {
    scheme: String,
    host: &'a str,
    path: &'a str,
    query: &'a str,
}

impl<'a> Place<'a> {
    fn parse(location: &'a str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(location) else {
            return Ok(Self { scheme: String::new(), host: "", path: location, query: "" });
        };
        let scheme = scheme.to_ascii_lowercase();
        let (rest, query) = rest.split_at(rest.find('?').filter(|_| scheme != "file").unwrap_or(rest.len()));
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if scheme == "file" && !matches!(host, "" | "localhost") {
            return Err(Error::Invalid(format!("{:?} must start with file:///", redact(location))));
        }
        Ok(Self { scheme, host, path, query })
    }

    /// A piece of the path as a name. Bucket URLs are not escaped, as in fsspec and the clouds' own tools.
    fn unescape(&self, path: &str) -> Vec<u8> {
        match &*self.scheme {
            "file" | "http" | "https" => percent_decode_str(path).collect(),
            _ => path.into(),
        }
    }

    fn local(&self, path: &str) -> Option<PathBuf> {
        matches!(&*self.scheme, "" | "file").then(|| OsString::from_vec(self.unescape(path)).into())
    }

    fn open_folder(&self, path: &str, options: &[(String, String)]) -> Result<Arc<dyn Store>> {
        match (self.local(path), options.first()) {
            (Some(path), None) => Ok(Arc::new(FileStore::new(path))),
            (Some(_), Some((name, _))) => {
                Err(Error::Invalid(format!("unknown storage option {name:?}: a local path takes none")))
            }
            (None, _) => self.open_remote(&format!("{}{path}{}", self.host, self.query), options),
        }
    }

    #[cfg(feature = "remote")]
    fn open_remote(&self, rest: &str, options: &[(String, String)]) -> Result<Arc<dyn Store>> {
        match crate::remote::RemoteStore::new(&self.scheme, rest, options)? {
            Some(store) => Ok(Arc::new(store)),
            None => Err(self.unsupported("the scheme is not one of file, s3, gs, az, http and https")),
        }
    }

    #[cfg(not(feature = "remote"))]
    fn open_remote(&self, _rest: &str, _options: &[(String, String)]) -> Result<Arc<dyn Store>> {
        Err(self.unsupported("URLs need the Cargo feature `remote`"))
    }

    fn open_folder_of(&self, path: &str, options: &[(String, String)]) -> Result<(Arc<dyn Store>, String)> {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        Ok((self.open_folder(folder, options)?, String::from_utf8_lossy(&self.unescape(name)).into_owned()))
    }

    /// Opens the archive that the path names up to `end`.
    #[cfg(feature = "zip")]
    fn open_archive(&self, end: usize, options: &[(String, String)]) -> Result<Arc<dyn Store>> {
        let (store, key) = self.open_folder_of(&self.path[..end], options)?;
        let inside = self.unescape(&self.path[end..]);
        let inside = String::from_utf8_lossy(&inside);
        let prefix: String =
            inside.split('/').filter(|name| !name.is_empty()).flat_map(|name| [name, "/"]).collect();
        Ok(Arc::new(crate::ZipStore::new(&*store, &key, &prefix)?))
    }

    #[cfg(not(feature = "zip"))]
    fn open_archive(&self, _end: usize, _options: &[(String, String)]) -> Result<Arc<dyn Store>> {
        Err(self.unsupported("zip archives need the Cargo feature `zip`"))
    }

    fn unsupported(&self, cause: &str) -> Error {
        let separator = if self.scheme.is_empty() { "" } else { "://" };
        Error::unsupported(&redact(&format!("{}{separator}{}{}", self.scheme, self.host, self.path)), cause)
    }
}
