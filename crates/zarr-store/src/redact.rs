//! Showing a location without its secrets.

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
