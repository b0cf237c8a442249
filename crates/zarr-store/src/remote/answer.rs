//! What servers really answer, brought to the form that `object_store` understands.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read};
use std::time::Duration;

use chrono::{DateTime, NaiveDateTime};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, ETAG, LAST_MODIFIED, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, StatusCode};

/// The most that is held of a listing, an error, or a body that states no length or is encoded.
pub(super) const MAX_BUFFERED: usize = 256 << 20;

pub(super) fn too_long() -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, "a response of no stated length passed 256 MiB")
}

/// The status that an error in the body of a success stands for.
///
/// S3 sends 200 before it knows how a long request ends, then white space, and then the outcome.
pub(super) fn embedded_error(body: &[u8]) -> Option<StatusCode> {
    let text = str::from_utf8(body).ok()?.trim_start();
    let root = text.strip_prefix("<?xml").map_or(Some(text), |rest| Some(rest.split_once("?>")?.1))?;
    root.trim_start().strip_prefix("<Error")?.strip_prefix(['>', ' '])?;
    Some(match element(root, "Code").unwrap_or_default() {
        "InternalError" => StatusCode::INTERNAL_SERVER_ERROR,
        "SlowDown" | "ServiceUnavailable" => StatusCode::SERVICE_UNAVAILABLE,
        "PreconditionFailed" => StatusCode::PRECONDITION_FAILED,
        "ConditionalRequestConflict" | "OperationAborted" => StatusCode::CONFLICT,
        "NoSuchUpload" | "NoSuchKey" | "NoSuchBucket" => StatusCode::NOT_FOUND,
        "AccessDenied" => StatusCode::FORBIDDEN,
        _ => StatusCode::BAD_REQUEST,
    })
}

/// The text, still escaped, of the first element called `name`.
pub(super) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// How long the server asks to be left alone.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

/// Mends the headers on which the library would fail a read.
pub(super) fn mend_headers(headers: &mut HeaderMap) {
    if let Some(modified) = headers.get(LAST_MODIFIED).cloned() {
        let text = modified.to_str().unwrap_or_default();
        if DateTime::parse_from_rfc2822(text).is_err() {
            let time = parse_odd_time(text);
            if time.is_none() {
                // It still tells versions apart, though not how old one is.
                let mut hasher = DefaultHasher::new();
                modified.hash(&mut hasher);
                headers.entry(ETAG).or_insert(ascii(&format!("W/\"{:x}\"", hasher.finish())));
            }
            headers.insert(LAST_MODIFIED, ascii(&time.unwrap_or_default().and_utc().to_rfc2822()));
        }
    }
    // A file's name in `Content-Disposition` is often UTF-8.
    let unreadable = headers.iter().filter(|(_, value)| value.to_str().is_err());
    for name in unreadable.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        headers.remove(name);
    }
}

/// The two older forms that HTTP allows, and ISO 8601.
fn parse_odd_time(text: &str) -> Option<NaiveDateTime> {
    let older = ["%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y"];
    let time = older.iter().find_map(|form| NaiveDateTime::parse_from_str(text, form).ok());
    time.or_else(|| Some(DateTime::parse_from_rfc3339(text).ok()?.naive_utc()))
}

fn ascii(text: &str) -> HeaderValue {
    HeaderValue::from_str(text).expect("digits, letters and punctuation")
}

/// The `Content-Encoding`, if it changes the bytes.
pub(super) fn encoding(headers: &HeaderMap) -> Option<String> {
    let name = headers.get(CONTENT_ENCODING)?.to_str().ok()?.trim().to_ascii_lowercase();
    // Uploaders also put such things as "utf-8" and "aws-chunked" there.
    matches!(&*name, "gzip" | "x-gzip" | "deflate" | "br" | "zstd").then_some(name)
}

pub(super) fn decode(encoding: &str, body: &[u8]) -> io::Result<Vec<u8>> {
    let refused =
        |cause: &str| io::Error::new(ErrorKind::InvalidData, format!("Content-Encoding {encoding} {cause}"));
    let decoder: Box<dyn Read + '_> = match encoding {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
        "deflate" => Box::new(ZlibDecoder::new(body)),
        _ => return Err(refused("is not supported")),
    };
    let mut bytes = Vec::new();
    match decoder.take(MAX_BUFFERED as u64 + 1).read_to_end(&mut bytes) {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => Err(error),
        Err(error) => Err(refused(&format!("does not decode: {error}"))),
        Ok(length) if length > MAX_BUFFERED => Err(too_long()),
        Ok(_) => Ok(bytes),
    }
}
