//! Which redirects are followed. Nothing that could be a secret goes to another origin.

use http::header::{ACCEPT_ENCODING, IF_MATCH, LOCATION, RANGE};
use http::{HeaderName, Method};
use object_store::client::{HttpRequest, HttpResponse};
use url::Url;

/// The headers that say only which bytes are wanted.
const HARMLESS: [HeaderName; 3] = [ACCEPT_ENCODING, IF_MATCH, RANGE];

/// The request to make in place of `request`, if `response` is a redirect that may be followed.
///
/// A write stays within its origin: elsewhere it would go without its credentials and conditions.
pub(super) fn follow(request: &HttpRequest, response: &HttpResponse) -> Option<HttpRequest> {
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    let status = response.status().as_u16();
    // S3 wants the request signed anew for the other region.
    let names_region = request.headers().contains_key("x-amz-content-sha256")
        && response.headers().contains_key("x-amz-bucket-region");
    if !(matches!(status, 307 | 308) || (is_read && matches!(status, 301..=303))) || names_region {
        return None;
    }
    let from = Url::parse(&request.uri().to_string()).ok()?;
    let mut to = from.join(str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?).ok()?;
    to.set_fragment(None);
    let mut next = request.clone();
    *next.uri_mut() = to.as_str().parse().ok()?;
    if to.origin() != from.origin() {
        if !is_read || !matches!(to.scheme(), "http" | "https") {
            return None;
        }
        let kept = request.headers().iter().filter(|(name, _)| HARMLESS.contains(name));
        *next.headers_mut() = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    }
    Some(next)
}
