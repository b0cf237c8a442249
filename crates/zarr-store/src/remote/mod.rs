//! S3, Google Cloud Storage, Azure and HTTP, through `object_store`.

mod answer;
mod aws;
mod bucket;
mod client;
mod conditional;
mod connection_string;
mod credentials;
mod direct;
mod failure;
mod fetch;
mod object;
mod policy;
mod pool;
mod probe;
mod profile;
mod recent;
mod redirect;
mod runtime;
mod seen;
mod service;
mod settings;
mod spelling;
mod strays;
mod transport;
mod update;
mod uplink;
mod upload;

use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;

use self::bucket::{Address, Bucket, parse_path};
use self::client::Client;
pub use self::credentials::export_profiles_with;
use self::object::RemoteObject;
use self::settings::{Service, Settings};
use self::transport::{observe, strays_met};
use self::update::RemoteUpdate;
use crate::budget;
use crate::key::{LOCK_SUFFIX, check_prefix};
use crate::{Error, Hint, Object, Result, Store, Traits, Update, redact};

/// A scratch key this many seconds old is no longer in use.
const SCRATCH_LIFETIME: i64 = 3600;

/// A folder in a bucket or on an HTTP server.
pub(crate) struct RemoteStore {
    bucket: Arc<Bucket>,
    /// Empty, or ending in `/`.
    prefix: String,
}

impl RemoteStore {
    /// The store at `scheme://rest`, or `None` if the scheme is unknown. It makes no request.
    pub(crate) fn new(scheme: &str, rest: &str, options: &[(String, String)]) -> Result<Option<Self>> {
        let Some(service) = Service::from_scheme(scheme) else { return Ok(None) };
        let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let path = path.trim_end_matches('/');
        let (name, folder) = match service {
            Service::Http => (format!("{scheme}://{path}{query}"), ""),
            _ if !query.is_empty() => {
                return Err(Error::Invalid(format!("{scheme}:// URLs take no query: use storage options")));
            }
            _ => {
                path.split_once('/').map_or((path.to_owned(), ""), |(name, folder)| (name.to_owned(), folder))
            }
        };
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        check_prefix(&prefix)?;
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let settings = Settings::new(service, &name, options, environment)?;
        let location = if service == Service::Http { redact(&name) } else { format!("{scheme}://{name}") };
        Ok(Some(Self { bucket: Arc::new(Bucket::new(settings, location)?), prefix }))
    }

    fn open_object(&self, key: &str, hint: Option<Hint<'_>>) -> Result<Option<Arc<dyn Object>>> {
        let object = RemoteObject::open(Address::new(&self.bucket, &self.prefix, key)?, hint)?;
        Ok(object.map(|object| Arc::new(object) as _))
    }

    fn require_writable(&self) -> Result<()> {
        if self.traits().writable() { Ok(()) } else { Err(Error::ReadOnly { location: self.location() }) }
    }

    /// Runs a call on the folder `prefix`.
    fn on_folder<T>(
        &self,
        prefix: &str,
        call: impl AsyncFn(&Client, &Path) -> Result<T, failure::Failure>,
    ) -> Result<T> {
        check_prefix(prefix)?;
        if self.bucket.settings.service == Service::Http {
            return Err(Error::unsupported(&self.location(), "an HTTP server cannot list its keys"));
        }
        let folder = parse_path(&format!("{}{prefix}", self.prefix))?;
        let result = self.bucket.run(async |client| call(client, &folder).await);
        result.map_err(|failure| self.bucket.error(&format!("{}/{prefix}", self.location()), failure))
    }

    /// Every object below `prefix`, from however many pages.
    fn objects(&self, prefix: &str) -> Result<Vec<ObjectMeta>> {
        Ok(self.objects_and_strays(prefix)?.0)
    }

    fn objects_and_strays(&self, prefix: &str) -> Result<(Vec<ObjectMeta>, Vec<String>)> {
        let list = async |client: &Client, folder: &Path| {
            observe(async { Ok((client.objects.list(Some(folder)).try_collect().await?, strays_met())) })
                .await
        };
        let (mut objects, strays): (Vec<ObjectMeta>, _) = self.on_folder(prefix, list)?;
        // Callers cut the prefix off each name, whatever the server has sent.
        let folder = format!("{}{prefix}", self.prefix);
        objects.retain(|object| object.location.as_ref().starts_with(&folder));
        Ok((objects, strays))
    }

    fn delete_all(&self, prefix: &str, objects: &[ObjectMeta]) -> Result<()> {
        self.on_folder(prefix, async |client, _| {
            let service = self.bucket.settings.service;
            let deletes = stream::iter(objects).map(|object| client.delete_listed(service, object));
            deletes.buffer_unordered(self.bucket.settings.requests).try_collect().await
        })
    }
}

impl Store for RemoteStore {
    fn open(&self, key: &str) -> Result<Option<Arc<dyn Object>>> {
        self.open_object(key, None)
    }

    fn open_with(&self, key: &str, hint: Hint<'_>) -> Result<Option<Arc<dyn Object>>> {
        self.open_object(key, Some(hint))
    }

    fn update(&self, key: &str) -> Result<Box<dyn Update + '_>> {
        self.require_writable()?;
        let address = Address::new(&self.bucket, &self.prefix, key)?;
        let guard = self.bucket.locks.lock_unless_cancelled(address.path.as_ref())?;
        Ok(Box::new(RemoteUpdate::new(self, address, guard)))
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let objects = self.objects(prefix)?;
        let keys = objects.iter().map(|object| &object.location.as_ref()[self.prefix.len()..]);
        Ok(sorted(keys.map(str::to_owned)))
    }

    fn list_dir(&self, prefix: &str) -> Result<Vec<String>> {
        let list = async |client: &Client, folder: &Path| {
            observe(client.objects.list_with_delimiter(Some(folder))).await
        };
        let (listing, folder) = (self.on_folder(prefix, list)?, format!("{}{prefix}", self.prefix));
        let name = |path: &Path| path.as_ref().strip_prefix(&folder).map(str::to_owned);
        let folders = listing.common_prefixes.iter().filter_map(name).map(|name| name + "/");
        Ok(sorted(folders.chain(listing.objects.iter().filter_map(|object| name(&object.location)))))
    }

    fn delete_prefix(&self, prefix: &str) -> Result<()> {
        self.require_writable()?;
        // The last key goes last, so that it can mark a deletion that is under way.
        let (objects, strays) = self.objects_and_strays(prefix)?;
        let (rest, last) = objects.split_at(objects.len().saturating_sub(1));
        self.delete_all(prefix, rest)?;
        self.delete_all(prefix, last)?;
        // After the keys, since some servers take a folder's marker for the folder.
        self.on_folder(prefix, async |client, _| {
            let deletes = stream::iter(&strays).map(|url| client.delete_stray(url));
            deletes.buffer_unordered(self.bucket.settings.requests).try_collect().await
        })
    }

    fn sweep(&self, prefix: &str) -> Result<u64> {
        self.require_writable()?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_secs() as i64);
        let mut objects = self.objects(prefix)?;
        objects.retain(|object| {
            object.location.as_ref().ends_with(LOCK_SUFFIX)
                && object.last_modified.timestamp() < now - SCRATCH_LIFETIME
        });
        self.delete_all(prefix, &objects)?;
        Ok(objects.iter().map(|object| object.size).sum())
    }

    fn parent(&self) -> Option<(Arc<dyn Store>, String)> {
        let folder = self.prefix.strip_suffix('/')?;
        let (prefix, name) = folder.split_at(folder.rfind('/').map_or(0, |slash| slash + 1));
        Some((
            Arc::new(Self { bucket: Arc::clone(&self.bucket), prefix: prefix.to_owned() }),
            name.to_owned(),
        ))
    }

    fn location(&self) -> String {
        format!("{}/{}", self.bucket.location, self.prefix).trim_end_matches('/').to_owned()
    }

    fn traits(&self) -> Traits {
        let settings = &self.bucket.settings;
        Traits::remote().with_requests(settings.requests).with_writable(settings.service != Service::Http)
    }
}

impl fmt::Debug for RemoteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RemoteStore").field(&self.location()).finish()
    }
}

/// `names` in order, without scratch keys.
fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut names: Vec<String> = names.filter(|name| !name.ends_with(LOCK_SUFFIX)).collect();
    names.sort_unstable();
    names
}
