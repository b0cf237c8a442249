//! What an AWS profile adds to the options and the environment, in the order of the AWS command line.

use super::credentials::Supplier;
use super::profile::{Environment, Identity, Profile};
use super::spelling::parse_flag;
use crate::{Error, Result};

/// Who signs requests, where no keys are set.
#[derive(Default)]
pub(super) enum Signatory {
    /// The library, which finds a web identity, a container's role or the machine's.
    #[default]
    Library,
    Supplied(Supplier),
    /// Only the machine's metadata service is left, and it may not be asked.
    Nobody,
}

/// Whether the options say who the caller is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Credentials {
    Given,
    Wanted,
}

#[derive(Default)]
pub(super) struct Inheritance {
    /// Storage options, for where the options and the environment are silent.
    pub(super) defaults: Vec<(&'static str, String)>,
    /// Whether credentials in the environment are to be passed over.
    pub(super) hides_environment: bool,
    pub(super) signatory: Signatory,
}

/// `option` is the storage option `profile`. If it is empty, no profile is read.
pub(super) fn inherit(
    option: Option<&str>,
    environment: &Environment,
    credentials: Credentials,
) -> Result<Inheritance> {
    let variable = |name: &str| environment.get(name).map(String::as_str);
    let is_on = |value: Option<&str>| value.and_then(parse_flag) == Some(true);
    let named = option.or_else(|| variable("AWS_PROFILE")).or_else(|| variable("AWS_DEFAULT_PROFILE"));
    let profile = match named {
        Some("") => None,
        _ => Profile::find(named.unwrap_or("default"), environment)?,
    };
    let is_chosen = option.is_some_and(|name| !name.is_empty());
    let has_identity = ["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"].map(variable) != [None, None];
    let is_asked = credentials == Credentials::Wanted && (is_chosen || !has_identity);
    if let Some(name) = named.filter(|name| profile.is_none() && !name.is_empty() && (is_asked || is_chosen))
    {
        return Err(Error::Invalid(format!(
            "the AWS profile {name:?} is in neither the config nor the credentials file"
        )));
    }

    let mut found = Inheritance::default();
    if let Some(profile) = &profile {
        let ignored = variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
            .or(profile.get("ignore_configured_endpoint_urls"));
        let region = profile.get("region").filter(|_| variable("AWS_DEFAULT_REGION").is_none());
        let settings = [
            ("region", region),
            ("endpoint_url", profile.get("endpoint_url").filter(|_| !is_on(ignored))),
            ("ca_bundle", profile.get("ca_bundle")),
            ("addressing_style", profile.get("s3.addressing_style")),
        ];
        found
            .defaults
            .extend(settings.into_iter().filter_map(|(name, value)| Some((name, value?.to_owned()))));
    }
    if !is_asked {
        return Ok(found);
    }
    let is_in_container = environment.keys().any(|name| name.starts_with("AWS_CONTAINER_CREDENTIALS_"));
    found.hides_environment = true;
    match profile.as_ref().map_or(Ok(Identity::Unsaid), Profile::identity)? {
        Identity::Keys(keys) => found.defaults.extend(keys),
        Identity::Supplied(supplier) => found.signatory = Signatory::Supplied(supplier),
        // A container's role may need a token from the environment.
        Identity::Unsaid if is_in_container => found.hides_environment = has_identity,
        Identity::Unsaid if is_on(variable("AWS_EC2_METADATA_DISABLED")) => {
            found.signatory = Signatory::Nobody
        }
        Identity::Unsaid => {}
    }
    Ok(found)
}
