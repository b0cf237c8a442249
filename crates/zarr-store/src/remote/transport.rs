//! The HTTP layer under `object_store`: retries, time-outs and redirects.
//!
//! The library's own retries are off, since they hide whether a put was sent twice. Its time-outs bound a
//! whole request, which no value suits for shards; these bound silence.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, RANGE};
use http::{HeaderMap, Method, StatusCode};
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService,
};
use tokio::time::{sleep, timeout};

use super::direct::generic;
use super::failure::{Failure, Report, root_cause};
use super::policy::{Decoding, Patience, SentOnce};
use super::settings::Settings;
use super::uplink::Sending;
use super::{answer, pool, redirect, strays};
use crate::process::lock;

const MAX_REDIRECTS: usize = 10;

/// Marks a request whose body the caller reads, and resumes, itself.
///
/// The library refuses the whole object as the answer to a range. That answer is kept here, and given to the next
/// request with the same mark, which is not sent.
#[derive(Clone, Debug, Default)]
pub(super) struct Streamed(Arc<Mutex<Option<HttpResponse>>>);

impl Streamed {
    pub(super) fn holds_whole(&self) -> bool {
        lock(&self.0).is_some()
    }
}

/// What passes between a call and the requests that the library makes for it.
#[derive(Default)]
struct Call {
    conditions: HeaderMap,
    report: Report,
    strays: Vec<String>,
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
    CALL.scope(RefCell::new(Call { conditions, ..Call::default() }), call).await
}

/// The URLs of the strays that this call's listings have met. Ask from inside [`observe`].
pub(super) fn strays_met() -> Vec<String> {
    CALL.with(|call| std::mem::take(&mut call.borrow_mut().strays))
}

#[derive(Clone, Debug)]
pub(super) struct Connector {
    patience: Patience,
    decoding: Decoding,
    ca_bundle: Option<PathBuf>,
}

impl Connector {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            patience: settings.patience,
            decoding: settings.decoding.clone(),
            ca_bundle: settings.ca_bundle.clone(),
        }
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Transport {
            pool: pool::shared(options, self.ca_bundle.as_deref()).map_err(generic)?,
            headers: options.get_default_headers().cloned().unwrap_or_default(),
            patience: self.patience,
            decoding: self.decoding.clone(),
        }))
    }
}

#[derive(Debug)]
struct Transport {
    pool: reqwest::Client,
    headers: HeaderMap,
    patience: Patience,
    decoding: Decoding,
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let streamed = request.extensions().get::<Streamed>().cloned();
        if let Some(whole) = streamed.as_ref().and_then(|streamed| lock(&streamed.0).take()) {
            return Ok(whole);
        }
        for (name, value) in &self.headers {
            request.headers_mut().entry(name).or_insert_with(|| value.clone());
        }
        // The same call may also ask for credentials.
        let is_change = request.method() == Method::DELETE
            || request.uri().query().is_some_and(|query| query.contains("uploadId="));
        let conditions = CALL.try_with(|call| call.borrow().conditions.clone()).unwrap_or_default();
        if is_change && !conditions.is_empty() {
            request.headers_mut().extend(conditions);
            request.extensions_mut().insert(SentOnce);
        }
        let response =
            self.persist(&request).await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        match streamed {
            Some(streamed)
                if response.status() == StatusCode::OK && request.headers().contains_key(RANGE) =>
            {
                *lock(&streamed.0) = Some(response);
                Ok(HttpResponse::new(Vec::new().into()))
            }
            _ => Ok(response),
        }
    }
}

impl Transport {
    /// Makes attempts until one ends in more than a passing failure, or the retries run out.
    async fn persist(&self, request: &HttpRequest) -> io::Result<HttpResponse> {
        let (mut spent, may_resend) = (0, request.extensions().get::<SentOnce>().is_none());
        loop {
            let mut report = Report::default();
            let outcome = self.attempt(request, &mut report).await;
            report.broken = outcome.as_ref().err().map(|error| (error.kind(), error.to_string()));
            let passing = match &outcome {
                Ok(response) => is_passing(response.status(), &report.code).then_some(ErrorKind::Other),
                Err(error) => Some(error.kind()).filter(|kind| {
                    matches!(
                        kind,
                        ErrorKind::ConnectionAborted | ErrorKind::NotConnected | ErrorKind::TimedOut
                    )
                }),
            };
            // Whoever sends the request again, the server is first left alone for as long as it asks.
            let asked = outcome.as_ref().ok().and_then(|response| answer::retry_after(response.headers()));
            if let Some(pause) = asked.filter(|_| passing.is_some() && spent < self.patience.retries) {
                sleep(pause.min(self.patience.timeout)).await;
            }
            if let Some(pause) =
                passing.filter(|_| may_resend).and_then(|kind| self.patience.pause(&mut spent, kind))
            {
                sleep(pause).await;
                continue;
            }
            let _ = CALL.try_with(|call| call.borrow_mut().report = Report { passing, ..report });
            return outcome;
        }
    }

    async fn attempt(&self, request: &HttpRequest, report: &mut Report) -> io::Result<HttpResponse> {
        let response = self.follow(request.clone(), report).await?;
        if request.extensions().get::<Streamed>().is_some() && response.status().is_success() {
            return self.object(request, response, report).await;
        }
        self.message(request, response, report).await
    }

    /// The answer to a read of an object, with the length that the library insists on.
    async fn object(
        &self,
        request: &HttpRequest,
        mut response: HttpResponse,
        report: &mut Report,
    ) -> io::Result<HttpResponse> {
        let encoding = |response: &HttpResponse| {
            answer::encoding(response.headers())
                .filter(|_| self.decoding.applies_to_encoded(request.uri().path()))
        };
        let states_length = response.headers().contains_key(CONTENT_LENGTH);
        if states_length && encoding(&response).is_none() {
            answer::mend_headers(response.headers_mut());
            return Ok(response);
        }
        // Only the whole body tells the size. A range of encoded bytes is of no use.
        let is_encoded_part =
            response.status() == StatusCode::PARTIAL_CONTENT && encoding(&response).is_some();
        if request.method() == Method::HEAD || is_encoded_part {
            let mut whole = request.clone();
            *whole.method_mut() = Method::GET;
            whole.headers_mut().remove(RANGE);
            response = self.follow(whole, report).await?;
            if !response.status().is_success() {
                return self.message(request, response, report).await;
            }
        }
        let (encoding, (mut parts, body)) = (encoding(&response), response.into_parts());
        let mut body = self.collect(body).await?;
        if let Some(encoding) = encoding {
            body = answer::decode(&encoding, &body)?;
            parts.headers.remove(CONTENT_ENCODING);
        }
        answer::mend_headers(&mut parts.headers);
        parts.headers.insert(CONTENT_LENGTH, body.len().into());
        Ok(HttpResponse::from_parts(parts, body.into()))
    }

    /// Any other answer, which is read to its end so that a failure on the way can be retried.
    async fn message(
        &self,
        request: &HttpRequest,
        mut response: HttpResponse,
        report: &mut Report,
    ) -> io::Result<HttpResponse> {
        if request.method() == Method::HEAD && response.status().is_success() {
            answer::mend_headers(response.headers_mut());
            return Ok(response);
        }
        let (mut parts, body) = response.into_parts();
        let mut body = self.collect(body).await?;
        if parts.status.is_success() {
            parts.status = answer::embedded_error(&body).unwrap_or(parts.status);
            report.status = Some(parts.status);
        }
        if !parts.status.is_success() {
            // The rest of an error's text may quote the access key and the session token.
            let text = String::from_utf8_lossy(&body).into_owned();
            let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
            report.code = word(header("x-ms-error-code").or_else(|| answer::element(&text, "Code")))
                .unwrap_or_default();
            report.region = word(header("x-amz-bucket-region"));
            body.clear();
        } else if strays::is_listing(request.uri()) {
            let (page, urls) = strays::take_out(request.uri(), String::from_utf8_lossy(&body).into_owned());
            let _ = CALL.try_with(|call| call.borrow_mut().strays.extend(urls));
            body = page.into_bytes();
        }
        parts.headers.insert(CONTENT_LENGTH, body.len().into());
        Ok(HttpResponse::from_parts(parts, body.into()))
    }

    /// Sends `request`, and wherever it is redirected. Returns when the last answer's headers have come.
    async fn follow(&self, mut request: HttpRequest, report: &mut Report) -> io::Result<HttpResponse> {
        for _ in 0..=MAX_REDIRECTS {
            report.host = host(&request);
            let response = self.send(request.clone(), &report.host).await?;
            let Some(next) = redirect::follow(&request, &response) else {
                report.status = Some(response.status());
                return Ok(response);
            };
            request = next;
        }
        Err(io::Error::new(ErrorKind::InvalidData, "too many redirects"))
    }

    async fn send(&self, request: HttpRequest, host: &str) -> io::Result<HttpResponse> {
        let (parts, body) = request.into_parts();
        let url = parts.uri.to_string().parse().map_err(io::Error::other)?;
        let mut request = reqwest::Request::new(parts.method, url);
        *request.headers_mut() = parts.headers;
        let response = if body.content_length() == 0 {
            timeout(self.patience.timeout, self.pool.execute(request)).await?
        } else {
            let (sending, body) = Sending::begin(host, body);
            *request.body_mut() = Some(body);
            match select(pin!(self.pool.execute(request)), pin!(sending.stalled(self.patience.timeout))).await
            {
                Either::Left((response, _)) => response,
                Either::Right(_) => return Err(ErrorKind::TimedOut.into()),
            }
        };
        let failed = |error: reqwest::Error| HttpError::new(HttpErrorKind::Unknown, error.without_url());
        let response = http::Response::from(response.map_err(unanswered)?);
        Ok(response.map(|body| HttpResponseBody::new(body.map_err(failed))))
    }

    async fn collect(&self, body: HttpResponseBody) -> io::Result<Vec<u8>> {
        let (mut pieces, mut bytes) = (body.bytes_stream(), Vec::new());
        while let Some(piece) = timeout(self.patience.timeout, pieces.next()).await? {
            let piece =
                piece.map_err(|error| io::Error::new(ErrorKind::ConnectionAborted, root_cause(&error)))?;
            if bytes.len() + piece.len() > answer::MAX_BUFFERED {
                return Err(answer::too_long());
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

/// Whether the same request may fare better later. S3 says 400 when a body came too slowly.
fn is_passing(status: StatusCode, code: &str) -> bool {
    matches!((status.as_u16(), code), (408 | 429 | 500 | 502..=504 | 520..=599, _) | (400, "RequestTimeout"))
}

fn unanswered(error: reqwest::Error) -> io::Error {
    let kind = match &error {
        error if error.is_timeout() => ErrorKind::TimedOut,
        error if error.is_connect() => ErrorKind::NotConnected,
        error if error.is_builder() => ErrorKind::InvalidInput,
        _ => ErrorKind::ConnectionAborted,
    };
    io::Error::new(kind, root_cause(&error.without_url()))
}

/// A server's text, if it is one short word and so safe in a message or a host name.
fn word(text: Option<&str>) -> Option<String> {
    let is_word =
        |text: &&str| text.len() <= 64 && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    text.filter(is_word).map(str::to_owned)
}
