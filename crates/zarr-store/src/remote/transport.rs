//! The HTTP layer under `object_store`: retries, time-outs and shared connections.
//!
//! The library's own retries are off, since they hide whether a put was sent twice. Its time-outs bound a
//! whole request, which no value suits for shards; these bound silence.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::Mutex;
use std::time::Duration;

use futures_util::StreamExt;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService, ReqwestConnector,
};
use tokio::time::{sleep, timeout};

use super::failure::{Failure, Report, root_cause};
use crate::PerProcess;
use crate::backoff::random;
use crate::process::lock;

/// An upload is given a second more for each of these bytes, since its progress cannot be seen.
const SLOWEST_UPLOAD: usize = 64 << 10;
/// The most that is read of a listing, an error, or a body that states no length.
const MAX_BUFFERED: usize = 256 << 20;
const MAX_POOLS: usize = 16;

/// How long to keep trying.
#[derive(Clone, Copy, Debug)]
pub(super) struct Patience {
    pub(super) retries: u32,
    pub(super) timeout: Duration,
}

impl Patience {
    /// Counts a failed attempt into `spent`, and gives the pause before the next, if there is to be one.
    ///
    /// A server that is silent or cannot be reached uses up the retries three times as fast.
    pub(super) fn pause(&self, spent: &mut u32, kind: ErrorKind) -> Option<Duration> {
        if *spent >= self.retries {
            return None;
        }
        let longest = Duration::from_millis(50 << (*spent).min(7));
        *spent += if matches!(kind, ErrorKind::TimedOut | ErrorKind::NotConnected) { 3 } else { 1 };
        Some(longest.mul_f64(0.5 + (random() % 512) as f64 / 1024.0))
    }
}

/// Marks a request whose body the caller reads, and resumes, itself.
#[derive(Clone, Copy, Debug)]
pub(super) struct Streamed;

/// Marks a change on condition. Its sender looks at the key before sending it again, so the transport does not.
#[derive(Clone, Copy, Debug)]
pub(super) struct SentOnce;

/// What passes between a call and the requests that the library makes for it.
#[derive(Default)]
struct Call {
    conditions: HeaderMap,
    report: Report,
}

tokio::task_local! {
    static CALL: RefCell<Call>;
}

/// Runs one call of the library, and adds to its error what the transport saw.
pub(super) async fn observe<T>(call: impl Future<Output = object_store::Result<T>>) -> Result<T, Failure> {
    observe_conditional(HeaderMap::new(), call).await
}

/// As [`observe`], for a `DELETE` or the completion of an upload, where the library takes no conditions. With
/// any, the request is [`SentOnce`].
pub(super) async fn observe_conditional<T>(
    conditions: HeaderMap,
    call: impl Future<Output = object_store::Result<T>>,
) -> Result<T, Failure> {
    let report = || Box::new(CALL.with(RefCell::take).report);
    let call = async { call.await.map_err(|error| Failure { error: Box::new(error), report: report() }) };
    CALL.scope(RefCell::new(Call { conditions, report: Report::default() }), call).await
}

#[derive(Debug)]
pub(super) struct Connector(pub(super) Patience);

impl HttpConnector for Connector {
    /// Stores with equal options share one pool: making one reads every system certificate.
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        static POOLS: PerProcess<Mutex<HashMap<String, HttpClient>>> = PerProcess::new();
        let (name, mut pools) = (format!("{options:?}"), lock(POOLS.get()));
        if !pools.contains_key(&name) {
            // It fails if the program has chosen a provider, and that one is then used.
            #[allow(deprecated, reason = "the provider that replaces ring is a far heavier build")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            if pools.len() == MAX_POOLS {
                pools.clear();
            }
            pools.insert(name.clone(), ReqwestConnector::default().connect(options)?);
        }
        Ok(HttpClient::new(Transport { pool: pools[&name].clone(), patience: self.0 }))
    }
}

#[derive(Debug)]
struct Transport {
    pool: HttpClient,
    patience: Patience,
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // The same call may also ask for credentials.
        let is_change = request.method() == Method::DELETE
            || request.uri().query().is_some_and(|query| query.contains("uploadId="));
        let conditions = CALL.try_with(|call| call.borrow().conditions.clone()).unwrap_or_default();
        if is_change && !conditions.is_empty() {
            request.headers_mut().extend(conditions);
            request.extensions_mut().insert(SentOnce);
        }
        let (mut spent, may_resend) = (0, request.extensions().get::<SentOnce>().is_none());
        loop {
            let mut report = Report { host: host(&request), ..Report::default() };
            let outcome = self.attempt(request.clone(), &mut report).await;
            report.broken = outcome.as_ref().err().map(|error| (error.kind(), error.to_string()));
            let passing = match &outcome {
                Ok(response) => is_passing(response.status()).then_some(ErrorKind::Other),
                Err(error) => Some(error.kind())
                    .filter(|kind| !matches!(kind, ErrorKind::FileTooLarge | ErrorKind::OutOfMemory)),
            };
            if let Some(pause) =
                passing.filter(|_| may_resend).and_then(|kind| self.patience.pause(&mut spent, kind))
            {
                sleep(pause).await;
                continue;
            }
            let _ = CALL.try_with(|call| call.borrow_mut().report = Report { passing, ..report });
            return outcome.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error));
        }
    }
}

impl Transport {
    async fn attempt(&self, request: HttpRequest, report: &mut Report) -> io::Result<HttpResponse> {
        let is_streamed = request.extensions().get::<Streamed>().is_some();
        let is_head = request.method() == Method::HEAD;
        let upload = Duration::from_secs((request.body().content_length() / SLOWEST_UPLOAD) as u64);
        let response =
            timeout(self.patience.timeout + upload, self.pool.execute(request)).await?.map_err(broken)?;
        let (mut parts, body) = response.into_parts();
        report.status = Some(parts.status);
        if parts.status.is_success()
            && (is_head || (is_streamed && parts.headers.contains_key(CONTENT_LENGTH)))
        {
            return Ok(HttpResponse::from_parts(parts, body));
        }
        let mut body = self.collect(body).await?;
        if !parts.status.is_success() {
            // The rest of an error's text may quote the access key and the session token.
            let text = String::from_utf8_lossy(&body).into_owned();
            let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
            let code =
                header("x-ms-error-code").or_else(|| Some(text.split_once("<Code>")?.1.split_once('<')?.0));
            report.code = word(code).unwrap_or_default();
            report.region = word(header("x-amz-bucket-region"));
            body.clear();
        }
        parts.headers.insert(CONTENT_LENGTH, body.len().into());
        Ok(HttpResponse::from_parts(parts, body.into()))
    }

    async fn collect(&self, body: HttpResponseBody) -> io::Result<Vec<u8>> {
        let (mut pieces, mut bytes) = (body.bytes_stream(), Vec::new());
        while let Some(piece) = timeout(self.patience.timeout, pieces.next()).await? {
            let piece = piece.map_err(broken)?;
            if bytes.len() + piece.len() > MAX_BUFFERED {
                return Err(io::Error::new(
                    ErrorKind::FileTooLarge,
                    "a response of no stated length passed 256 MiB",
                ));
            }
            bytes.try_reserve(piece.len())?;
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes)
    }
}

fn host(request: &HttpRequest) -> String {
    let host = request.uri().host().unwrap_or_default();
    request.uri().port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

/// Whether the same request may fare better later.
fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 520..=599)
}

fn broken(error: HttpError) -> io::Error {
    let kind = match error.kind() {
        HttpErrorKind::Connect => ErrorKind::NotConnected,
        HttpErrorKind::Timeout => ErrorKind::TimedOut,
        _ => ErrorKind::ConnectionAborted,
    };
    io::Error::new(kind, root_cause(&error))
}

/// A server's text, if it is one short word and so safe in a message or a host name.
fn word(text: Option<&str>) -> Option<String> {
    let is_word =
        |text: &&str| text.len() <= 64 && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    text.filter(is_word).map(str::to_owned)
}
