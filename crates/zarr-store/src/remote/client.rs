//! The library's client for one bucket, and the requests that differ between services.

use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_LENGTH, IF_MATCH};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use object_store::aws::AmazonS3Builder;
use object_store::azure::{AzureAuthorizer, AzureCredentialProvider, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, Result, RetryConfig, UpdateVersion};
use url::Url;

use super::failure::Failure;
use super::settings::{Service, Settings};
use super::transport::{Connector, SentOnce, observe, observe_conditional};

pub(super) struct Client {
    pub(super) objects: Arc<dyn ObjectStore>,
    /// `None` for HTTP, which is read-only.
    pub(super) parts: Option<Arc<dyn MultipartStore>>,
    service: Service,
    pub(super) azure: Option<AzureRequests>,
}

/// Configures one of the library's builders, which share no trait.
macro_rules! configured {
    ($builder:expr, $settings:expr) => {{
        let mut builder = $builder
            .with_client_options(base_options($settings))
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_http_connector(Connector($settings.patience));
        for (name, value) in &$settings.library {
            builder = builder.with_config(name.parse()?, value);
        }
        builder
    }};
}

impl Client {
    /// Makes no request. `region` overrides the settings' own.
    pub(super) fn new(settings: &Settings, region: Option<&str>) -> Result<Self> {
        let (service, bucket) = (settings.service, &settings.bucket);
        Ok(match service {
            Service::S3 => {
                // Only single deletes can carry a condition.
                let builder = configured!(AmazonS3Builder::new(), settings).with_disable_bulk_delete(true);
                let builder = region.into_iter().fold(builder, AmazonS3Builder::with_region);
                Self::writable(service, builder.with_bucket_name(bucket).build()?)
            }
            Service::Google => {
                let builder = configured!(GoogleCloudStorageBuilder::new(), settings);
                Self::writable(service, builder.with_bucket_name(bucket).build()?)
            }
            Service::Azure => {
                let store = configured!(MicrosoftAzureBuilder::new(), settings)
                    .with_container_name(bucket)
                    .build()?;
                let azure = Some(AzureRequests::new(settings, Arc::clone(store.credentials()))?);
                Self { azure, ..Self::writable(service, store) }
            }
            Service::Http => {
                let store = configured!(HttpBuilder::new(), settings).with_url(bucket).build()?;
                Self { objects: Arc::new(store), parts: None, service, azure: None }
            }
        })
    }

    fn writable(service: Service, store: impl ObjectStore + MultipartStore) -> Self {
        let store = Arc::new(store);
        Self { objects: store.clone(), parts: Some(store), service, azure: None }
    }

    /// Deletes `path`, if it still is `version`. An absent key is no failure.
    pub(super) async fn delete(&self, path: &Path, version: Option<&UpdateVersion>) -> Result<(), Failure> {
        let mut conditions = HeaderMap::new();
        if let Some(version) = version {
            let (name, value) = match self.service {
                Service::Google => (HeaderName::from_static("x-goog-if-generation-match"), &version.version),
                _ => (IF_MATCH, &version.e_tag),
            };
            let value = value.as_deref().and_then(|value| HeaderValue::from_str(value).ok());
            conditions
                .insert(name, value.ok_or_else(|| std::io::Error::other("the server names no version"))?);
        }
        let result = match &self.azure {
            Some(azure) => observe(azure.send(Method::DELETE, path, None, conditions, String::new())).await,
            None => observe_conditional(conditions, self.objects.delete(path)).await,
        };
        result.or_else(|failure| if failure.is_absent() { Ok(()) } else { Err(failure) })
    }
}

fn base_options(settings: &Settings) -> ClientOptions {
    ClientOptions::new()
        .with_timeout_disabled()
        .with_connect_timeout(settings.patience.timeout.min(Duration::from_secs(10)))
        .with_default_headers(settings.headers.clone())
}

/// Azure signs a request's conditions, so they cannot be added to one that the library has made.
pub(super) struct AzureRequests {
    http: HttpClient,
    credentials: AzureCredentialProvider,
    account: String,
    container: Url,
}

impl AzureRequests {
    fn new(settings: &Settings, credentials: AzureCredentialProvider) -> Result<Self> {
        let account = settings.get("azure_storage_account_name").unwrap_or_default().to_owned();
        let public = format!("https://{account}.blob.core.windows.net");
        let endpoint = settings.get(Service::Azure.endpoint_name()).unwrap_or(&public);
        let mut options = base_options(settings);
        for (name, value) in
            settings.library.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)))
        {
            options = options.with_config(name, value);
        }
        let container = Url::parse(&format!("{endpoint}/{}", settings.bucket)).map_err(generic)?;
        Ok(Self { http: Connector(settings.patience).connect(&options)?, credentials, account, container })
    }

    /// With `headers`, which hold its conditions, the request is [`SentOnce`].
    pub(super) async fn send(
        &self,
        method: Method,
        path: &Path,
        query: Option<&str>,
        headers: HeaderMap,
        body: String,
    ) -> Result<()> {
        let mut url = self.container.clone();
        url.path_segments_mut().map_err(|()| generic("the endpoint has no path"))?.extend(path.parts());
        url.set_query(query);
        let request = http::Request::builder().method(method).uri(url.as_str());
        let mut request = request.header(CONTENT_LENGTH, body.len()).body(body.into()).map_err(generic)?;
        if !headers.is_empty() {
            request.extensions_mut().insert(SentOnce);
        }
        request.headers_mut().extend(headers);
        AzureAuthorizer::new(&*self.credentials.get_credential().await?, &self.account)
            .try_authorize(&mut request)?;
        match self.http.execute(request).await.map_err(generic)?.status() {
            status if status.is_success() => Ok(()),
            http::StatusCode::NOT_FOUND => {
                Err(object_store::Error::NotFound { path: path.to_string(), source: "no such blob".into() })
            }
            status => Err(generic(status.to_string())),
        }
    }
}

fn generic(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> object_store::Error {
    object_store::Error::Generic { store: "Azure", source: source.into() }
}
