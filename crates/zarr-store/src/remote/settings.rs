//! Storage options and environment variables, checked and brought to `object_store`'s names.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use url::Url;

use super::connection_string::{self, Cloud};
pub(super) use super::service::Service;
use super::transport::{Decoding, Patience};
use crate::{Error, Result, Traits, redact};

/// Everything needed to reach one bucket. It has no `Debug`, as it holds secrets.
pub(super) struct Settings {
    pub(super) service: Service,
    /// The bucket's name, or the URL that HTTP keys are relative to.
    pub(super) bucket: String,
    /// The library's options, by the one name that it gives each.
    pub(super) library: BTreeMap<String, String>,
    pub(super) headers: HeaderMap,
    pub(super) patience: Patience,
    pub(super) requests: usize,
    pub(super) single_writer: bool,
    pub(super) secrets: Vec<String>,
    pub(super) anonymous: bool,
    pub(super) decoding: Decoding,
    /// Certificates to trust besides the system's.
    pub(super) ca_bundle: Option<PathBuf>,
    /// Gives the endpoint, if a connection string was given and no endpoint.
    azure_cloud: Option<Cloud>,
}

/// Parts of the names of the options that say who the caller is. Their values are secret.
const CREDENTIALS: [&str; 8] = [
    "access_key",
    "account_key",
    "client_secret",
    "credentials",
    "sas_key",
    "service_account",
    "skip_signature",
    "token",
];

impl Settings {
    /// Options win over the environment; credentials among them hide all of the environment's.
    pub(super) fn new(
        service: Service,
        bucket: &str,
        options: &[(String, String)],
        environment: impl Iterator<Item = (String, String)>,
    ) -> Result<Self> {
        let mut settings = Self::empty(service, bucket);
        options.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        let mut inherited = Self::empty(service, bucket);
        let ours = environment.filter(|(name, value)| {
            !value.is_empty() && service.variable_prefix().is_some_and(|prefix| name.starts_with(prefix))
        });
        // In order of name, so that AWS_ENDPOINT_URL_S3 follows and overrides AWS_ENDPOINT_URL.
        for (name, value) in ours.collect::<BTreeMap<_, _>>() {
            match &*name {
                "AWS_CA_BUNDLE" => inherited.ca_bundle = Some(value.into()),
                // Its endpoint is that of another account than the one in the options' own string.
                "AZURE_STORAGE_CONNECTION_STRING" if settings.azure_cloud.is_some() => {}
                _ => _ = inherited.set_library(&name.to_ascii_lowercase(), &value),
            }
        }
        settings.ca_bundle = settings.ca_bundle.or(inherited.ca_bundle);
        settings.azure_cloud = settings.azure_cloud.or(inherited.azure_cloud);
        let has_credentials = settings.anonymous || settings.library.keys().any(|name| is_credential(name));
        inherited.library.retain(|name, _| !(has_credentials && is_credential(name)));
        inherited.library.append(&mut settings.library);
        settings.library = inherited.library;
        settings.complete()?;
        Ok(settings)
    }

    fn empty(service: Service, bucket: &str) -> Self {
        Self {
            service,
            bucket: bucket.to_owned(),
            library: BTreeMap::new(),
            headers: HeaderMap::new(),
            patience: Patience { retries: 8, timeout: Duration::from_secs(30) },
            requests: Traits::remote().requests(),
            single_writer: false,
            secrets: Vec::new(),
            anonymous: false,
            decoding: match service {
                Service::Http => Decoding::LikeDocuments(Arc::default()),
                _ => Decoding::Never,
            },
            ca_bundle: None,
            azure_cloud: None,
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.library.get(name).map(String::as_str)
    }

    fn set(&mut self, full_name: &str, value: &str) -> Result<()> {
        let name = full_name.to_ascii_lowercase();
        let name = name.trim_start_matches("client_kwargs.");
        let must_be = |what: &str| Error::Invalid(format!("storage option {full_name:?} must be {what}"));
        let flag = || parse_flag(value).ok_or_else(|| must_be("true or false"));
        let number = |least: u32, most: u32| {
            let number = value.parse().ok().filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| must_be(&format!("a whole number from {least} to {most}")))
        };
        match (self.service, name) {
            (_, "anon") => self.anonymous = flag()?,
            (_, "single_writer") => self.single_writer = flag()?,
            (_, "ca_bundle") => self.ca_bundle = Some(value.into()),
            (Service::Http, "decompress") => {
                self.decoding = if flag()? { Decoding::Always } else { Decoding::Never };
            }
            (_, "retries") => self.patience.retries = number(0, 100)?,
            (_, "requests") => self.requests = number(1, 1024)? as usize,
            (_, "timeout") => {
                let seconds =
                    value.trim_end_matches('s').parse().ok().filter(|s| (0.001..=86_400.0).contains(s));
                self.patience.timeout =
                    Duration::from_secs_f64(seconds.ok_or_else(|| must_be("seconds, up to a day"))?);
            }
            (Service::Google, "token") if value == "anon" => self.anonymous = true,
            (Service::Http, _) if name.starts_with("headers.") => {
                self.set_header(&name["headers.".len()..], value).ok_or_else(|| must_be("a valid header"))?;
            }
            _ if self.set_library(name, value) => {}
            _ => return Err(Error::Invalid(format!("unknown storage option {full_name:?}"))),
        }
        Ok(())
    }

    /// Returns whether the option is known.
    fn set_library(&mut self, name: &str, value: &str) -> bool {
        let name = match (self.service, name) {
            (Service::Azure, "connection_string" | "azure_storage_connection_string") => {
                self.set_connection_string(value);
                return true;
            }
            (Service::Azure, "azure_storage_account") => "account_name",
            (Service::Azure, "azure_storage_key") => "account_key",
            (Service::S3, "aws_endpoint_url_s3") => "endpoint",
            // gcsfs takes a file of credentials, or a token, under one name.
            (Service::Google, "token") if matches!(value, "google_default" | "cloud") => return true,
            (Service::Google, "token") if value.ends_with(".json") => "application_credentials",
            (Service::Google, "token") => "bearer_token",
            _ => name,
        };
        self.service.library_name(name).map(|name| self.library.insert(name, value.to_owned())).is_some()
    }

    fn set_connection_string(&mut self, text: &str) {
        let (options, cloud) = connection_string::parse(text);
        self.azure_cloud = Some(cloud);
        for (name, value) in options {
            self.set_library(name, &value);
        }
    }

    /// Works out the endpoint from the account, or the account from the endpoint.
    fn complete_azure(&mut self) {
        let endpoint = self.get(self.service.endpoint_name());
        let (name, value) = match (self.get("azure_storage_account_name"), endpoint, &self.azure_cloud) {
            (Some(account), None, Some(cloud)) => ("endpoint", Some(cloud.endpoint(account))),
            (None, Some(endpoint), _) => ("account_name", connection_string::account_of(endpoint)),
            _ => return,
        };
        if let Some(value) = value {
            self.set_library(name, &value);
        }
    }

    fn set_header(&mut self, name: &str, text: &str) -> Option<()> {
        self.headers.insert(HeaderName::from_str(name).ok()?, HeaderValue::from_str(text).ok()?);
        self.secrets.push(text.to_owned());
        Some(())
    }

    /// Checks the values, on which the library would panic, and fills in what follows from them.
    fn complete(&mut self) -> Result<()> {
        if self.service == Service::Azure {
            self.complete_azure();
        }
        for (name, value) in &self.library {
            let is_document = name.ends_with("service_account_key") || name.ends_with("certificate");
            let is_in_header = name.ends_with("token") || name.ends_with("access_key_id");
            if (!is_document && value.contains(char::is_control))
                || (is_in_header && !value.is_ascii())
                || (name.ends_with("region") && !is_name(value))
            {
                return Err(Error::Invalid(format!(
                    "storage option {name:?} holds a character that it cannot"
                )));
            }
            if (is_credential(name) && !name.ends_with("skip_signature"))
                || name.contains("_key")
                || name == "proxy_url"
            {
                self.secrets.push(value.clone());
            }
        }
        if self.service == Service::Http {
            self.move_password_to_header()?;
            // Without it a server may choose any encoding, and ranges would count encoded bytes.
            self.headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
        } else if !is_name(&self.bucket) || !self.get("azure_storage_account_name").is_none_or(is_name) {
            return Err(Error::Invalid(
                "the name of a bucket or account is letters, digits, '.', '-' and '_'".into(),
            ));
        }
        let endpoint = self.get(self.service.endpoint_name()).map(check_endpoint).transpose()?;
        if self.service == Service::Http || endpoint.as_ref().is_some_and(|url| url.scheme() == "http") {
            self.library.entry("allow_http".to_owned()).or_insert_with(|| "true".to_owned());
        }
        if let Some(endpoint) = endpoint {
            self.set_library("endpoint", endpoint.as_str().trim_end_matches('/'));
        }
        let skips = |(name, value): (&String, &String)| {
            name.ends_with("skip_signature") && parse_flag(value) == Some(true)
        };
        self.anonymous |= self.library.iter().any(skips);
        if self.anonymous {
            self.drop_credentials();
        }
        Ok(())
    }

    /// With unused credentials in place, the library sets up nothing that could ask a metadata server.
    fn drop_credentials(&mut self) {
        self.library.retain(|name, _| !is_credential(name) && !name.ends_with("credential_type"));
        let names: &[&str] = match self.service {
            Service::S3 => &["access_key_id", "secret_access_key"],
            Service::Google | Service::Azure => &["bearer_token"],
            Service::Http => return,
        };
        for name in names {
            self.set_library(name, "unused");
        }
        self.set_library("skip_signature", "true");
    }

    fn move_password_to_header(&mut self) -> Result<()> {
        let invalid = || Error::Invalid(format!("{:?} is not a valid URL", redact(&self.bucket)));
        let mut url = parse_url(&self.bucket).ok_or_else(invalid)?;
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let pair =
                base64::prelude::BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>());
            self.set_header(AUTHORIZATION.as_str(), &format!("Basic {pair}"));
            let _ = (url.set_username(""), url.set_password(None));
        }
        self.secrets.extend(url.query().map(str::to_owned));
        url.set_fragment(None);
        self.bucket = url.into();
        Ok(())
    }
}

fn is_credential(name: &str) -> bool {
    CREDENTIALS.iter().any(|part| name.contains(part))
}

fn is_name(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_');
    text.len() <= 255 && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.bytes().all(is_plain)
}

pub(super) fn parse_flag(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "true" | "1" | "yes" | "y" | "on" => Some(true),
        "false" | "0" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

/// An HTTP URL that both parsers in the library's stack accept, with room left for a key.
fn parse_url(text: &str) -> Option<Url> {
    let is_usable = |url: &Url| http::Uri::from_str(url.as_str()).is_ok() && url.as_str().len() <= 16 << 10;
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_usable(url))
}

fn check_endpoint(text: &str) -> Result<Url> {
    let is_bare =
        |url: &Url| url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@');
    let invalid =
        || Error::Invalid("the endpoint must be an http:// or https:// URL with no user or query".into());
    parse_url(text).filter(is_bare).ok_or_else(invalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(service: Service, options: &[(&str, &str)], environment: &[(&str, &str)]) -> Settings {
        let owned =
            |pairs: &[(&str, &str)]| pairs.iter().map(|&(k, v)| (k.into(), v.into())).collect::<Vec<_>>();
        Settings::new(service, "bucket", &owned(options), owned(environment).into_iter()).unwrap()
    }

    const AWS: [(&str, &str); 6] = [
        ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:2"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ("AWS_ACCESS_KEY_ID", "inherited"),
        ("AWS_SECRET_ACCESS_KEY", "inherited"),
        ("AWS_SESSION_TOKEN", "inherited"),
        ("AWS_PROFILE", "ignored"),
    ];

    #[test]
    fn the_environment_is_used_where_options_are_silent() {
        let settings = settings(Service::S3, &[], &AWS);
        assert_eq!(settings.get("aws_endpoint"), Some("http://127.0.0.1:2"));
        assert_eq!(settings.get("aws_session_token"), Some("inherited"));
        assert_eq!(settings.get("allow_http"), Some("true"));
    }

    #[test]
    fn explicit_keys_are_not_mixed_with_an_inherited_token() {
        let options = [("key", "a"), ("secret", "b"), ("client_kwargs.endpoint_url", "https://127.0.0.1:3/")];
        let settings = settings(Service::S3, &options, &AWS);
        assert_eq!(settings.get("aws_endpoint"), Some("https://127.0.0.1:3"));
        assert_eq!((settings.get("aws_access_key_id"), settings.get("aws_session_token")), (Some("a"), None));
        assert_eq!(settings.get("allow_http"), None);
    }

    #[test]
    fn anonymous_access_leaves_no_source_of_credentials_to_ask() {
        let anon = [("anon", "True")];
        assert_eq!(settings(Service::S3, &anon, &AWS).get("aws_access_key_id"), Some("unused"));
        assert_eq!(
            settings(Service::Google, &[("token", "anon")], &[]).get("google_bearer_token"),
            Some("unused")
        );
        assert_eq!(settings(Service::Azure, &anon, &[]).get("azure_storage_token"), Some("unused"));
    }

    #[test]
    fn an_azure_connection_string_is_taken_apart() {
        let text = "DefaultEndpointsProtocol=http;AccountName=me;AccountKey=a2V5==;BlobEndpoint=http://127.0.0.1:1/me;";
        let settings = settings(Service::Azure, &[], &[("AZURE_STORAGE_CONNECTION_STRING", text)]);
        assert_eq!(settings.get("azure_storage_account_key"), Some("a2V5=="));
        assert_eq!(settings.get("azure_storage_endpoint"), Some("http://127.0.0.1:1/me"));
    }

    #[test]
    fn a_connection_string_gives_the_account_and_the_endpoint_in_each_of_its_forms() {
        let inherited =
            [("AZURE_STORAGE_CONNECTION_STRING", "AccountName=x;BlobEndpoint=http://127.0.0.1:1/x")];
        for (text, account, endpoint) in [
            ("AccountName=me;AccountKey=a2V5", "me", "https://me.blob.core.windows.net"),
            (
                "accountname=me;\n accountkey=a2V5;\n endpointsuffix=cloud.test",
                "me",
                "https://me.blob.cloud.test",
            ),
            (
                "\"DefaultEndpointsProtocol=http;AccountName=me;EndpointSuffix=a.test\"",
                "me",
                "http://me.blob.a.test",
            ),
            (
                "BlobEndpoint=https://me.blob.a.test/;SharedAccessSignature=sig=1",
                "me",
                "https://me.blob.a.test",
            ),
            ("BlobEndpoint=https://own.test;AccountName=me;EndpointSuffix=a.test", "me", "https://own.test"),
            ("UseDevelopmentStorage=true", "devstoreaccount1", "http://127.0.0.1:10000/devstoreaccount1"),
        ] {
            let settings = settings(Service::Azure, &[("connection_string", text)], &inherited);
            assert_eq!(settings.get("azure_storage_account_name"), Some(account), "{text}");
            assert_eq!(settings.get("azure_storage_endpoint"), Some(endpoint), "{text}");
        }
    }
}
