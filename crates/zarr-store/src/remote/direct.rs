//! Requests that `object_store` cannot make: for a name that is no key, or with conditions on Azure, which signs
//! those, so that they cannot be added to a request that the library has made.

use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::{HeaderMap, Method, StatusCode};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::azure::{AzureAuthorizer, AzureCredentialProvider};
use object_store::client::{HttpClient, HttpRequest};
use object_store::gcp::GcpCredentialProvider;
use object_store::path::Path;
use object_store::{Error, Result};
use url::Url;

use super::policy::SentOnce;

/// What says who sends a request.
#[derive(Clone)]
pub(super) enum Signer {
    Anonymous,
    S3 { credentials: AwsCredentialProvider, region: String, requester_pays: bool },
    Google(GcpCredentialProvider),
    Azure { credentials: AzureCredentialProvider, account: String },
}

#[derive(Clone)]
pub(super) struct Direct {
    pub(super) http: HttpClient,
    pub(super) signer: Signer,
}

impl Direct {
    /// With `headers`, which hold its conditions, the request is [`SentOnce`].
    pub(super) async fn send(
        &self,
        method: Method,
        url: &str,
        headers: HeaderMap,
        body: String,
    ) -> Result<()> {
        let request = http::Request::builder().method(method).uri(url).header(CONTENT_LENGTH, body.len());
        let mut request = request.body(body.into()).map_err(generic)?;
        if !headers.is_empty() {
            request.extensions_mut().insert(SentOnce);
        }
        request.headers_mut().extend(headers);
        self.sign(&mut request).await?;
        match self.http.execute(request).await.map_err(generic)?.status() {
            status if status.is_success() => Ok(()),
            StatusCode::NOT_FOUND => {
                Err(Error::NotFound { path: String::new(), source: "no such key".into() })
            }
            status => Err(generic(status.to_string())),
        }
    }

    async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        match &self.signer {
            Signer::Anonymous => Ok(()),
            Signer::S3 { credentials, region, requester_pays } => {
                AwsAuthorizer::new(&*credentials.get_credential().await?, "s3", region)
                    .with_request_payer(*requester_pays)
                    .try_authorize(request, None)
            }
            Signer::Google(credentials) => {
                let value = format!("Bearer {}", credentials.get_credential().await?.bearer);
                request.headers_mut().insert(AUTHORIZATION, value.try_into().map_err(generic)?);
                Ok(())
            }
            Signer::Azure { credentials, account } => {
                AzureAuthorizer::new(&*credentials.get_credential().await?, account).try_authorize(request)
            }
        }
    }
}

/// Direct requests for the blobs of one container.
pub(super) struct AzureRequests {
    pub(super) direct: Direct,
    pub(super) container: Url,
}

impl AzureRequests {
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
        self.direct.send(method, url.as_str(), headers, body).await
    }
}

pub(super) fn generic(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: "remote", source: source.into() }
}
