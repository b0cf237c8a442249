//! The options of s3fs, gcsfs, adlfs and fsspec's HTTP, in this crate's terms.
//!
//! An option is passed over only if it cannot change what is read or stored, or by whom. Any other that cannot be
//! honoured is an error. Nested options come with their names joined by dots.

use super::service::Service;

pub(super) enum Meaning {
    /// This crate's option and its value.
    Is(String, String),
    /// It tunes a cache, a buffer or an event loop that is not here, or asks for what happens anyway.
    Nothing,
    /// The cause.
    Refused(&'static str),
}

const TUNING: [&str; 22] = [
    "assume_container_exists",
    "asynchronous",
    "auto_mkdir",
    "block_size",
    "blocksize",
    "cache_regions",
    "cache_timeout",
    "cache_type",
    "check_connection",
    "default_block_size",
    "default_cache_type",
    "default_fill_cache",
    "default_location",
    "fixed_upload_size",
    "listings_expiry_time",
    "local_expiry_check",
    "max_concurrency",
    "max_paths",
    "project",
    "secure_serialize",
    "skip_instance_cache",
    "use_listings_cache",
];

pub(super) fn parse_flag(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "true" | "1" | "yes" | "y" | "on" => Some(true),
        "false" | "0" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

/// `name` is in lower case. One that is not fsspec's means itself.
pub(super) fn meaning(service: Service, name: &str, value: &str) -> Meaning {
    use Meaning::{Nothing, Refused};
    use Service::{Azure, Google, Http, S3};
    let to = |name: &str, value: &str| Meaning::Is(name.to_owned(), value.to_owned());
    let is = |name| to(name, value);
    let name = name.trim_start_matches("client_kwargs.");
    let flag = parse_flag(value);
    match (service, name) {
        _ if TUNING.contains(&name) => Nothing,
        (_, "version_aware") if flag == Some(false) => Nothing,
        (_, "version_aware") => Refused("only the newest version of an object is read"),
        (S3, "verify") | (Http, "ssl") if flag == Some(true) => Nothing,
        (S3, "verify") | (Http, "ssl") if flag == Some(false) => to("allow_invalid_certificates", "true"),

        (S3, "verify") => is("ca_bundle"),
        // An endpoint's own scheme decides, in boto too, and Amazon's all speak TLS.
        (S3, "use_ssl") if flag.is_some() => Nothing,
        (S3, "profile_name" | "aws_profile") => is("profile"),
        (S3, "config_kwargs.region_name") => is("region"),
        (S3, "config_kwargs.max_pool_connections") => is("requests"),
        (S3, "config_kwargs.read_timeout") => is("timeout"),
        (S3, "config_kwargs.connect_timeout") => to("connect_timeout", &seconds(value)),
        (S3, "config_kwargs.user_agent") => is("user_agent"),
        (S3, "config_kwargs.retries.max_attempts") => is("retries"),
        (S3, "config_kwargs.retries.total_max_attempts") => {
            to("retries", &value.parse::<i64>().map_or(-1, |attempts| attempts.saturating_sub(1)).to_string())
        }
        (S3, "config_kwargs.s3.addressing_style") => is("addressing_style"),
        (S3, "config_kwargs.signature_version" | "signature_version") => match value {
            "s3v4" | "v4" => Nothing,
            _ => Refused("requests are signed with version 4, or with anon not at all"),
        },
        (
            S3,
            "config_kwargs.retries.mode"
            | "config_kwargs.tcp_keepalive"
            | "config_kwargs.request_checksum_calculation"
            | "config_kwargs.response_checksum_validation",
        ) => Nothing,
        (S3, "s3_additional_kwargs.serversideencryption") => is("server_side_encryption"),
        (S3, "s3_additional_kwargs.ssekmskeyid") => is("sse_kms_key_id"),
        (S3, "s3_additional_kwargs.bucketkeyenabled") => is("sse_bucket_key_enabled"),
        (S3, "s3_additional_kwargs.requestpayer") if value == "requester" => to("requester_pays", "true"),
        (S3, _) if name.starts_with("s3_additional_kwargs.") || name.starts_with("config_kwargs.") => {
            Refused("only s3fs has it: pass its mapper in place of the URL")
        }

        (Google, "token") if value.trim_start().starts_with('{') => is("service_account_key"),
        (Google, "token") if matches!(value, "browser" | "cache") => {
            Refused("only gcsfs can sign in that way: pass its mapper in place of the URL")
        }
        (Google, "access") if matches!(value, "full_control" | "read_write") => Nothing,
        (Google, "access") => Refused("the scope of a token cannot be narrowed: open with the mode \"r\""),
        (Google, "consistency") if value == "none" => Nothing,
        (Google, "consistency") => Refused("uploads are not checked in that way"),
        (Google, "requester_pays") if flag == Some(false) => Nothing,
        (Google, "requester_pays") => {
            Refused("only gcsfs can name a payer: pass its mapper in place of the URL")
        }
        (Google, "requests_timeout") | (Azure, "read_timeout" | "socket_timeout") => is("timeout"),

        (Azure, "connection_timeout") => to("connect_timeout", &seconds(value)),
        (Azure, "account_host") if value.contains("://") => is("endpoint"),
        (Azure, "account_host") => to("endpoint", &format!("https://{value}")),
        (Azure, "credential") => is(if value.contains("sig=") { "sas_token" } else { "account_key" }),
        (Azure, "location_mode") if value == "primary" => Nothing,
        (Azure, "location_mode") => Refused("give the secondary's endpoint_url"),

        // Proxies are always taken from the environment.
        (Http, "trust_env") if flag == Some(true) => Nothing,
        _ => is(name),
    }
}

/// A number of seconds, as the library spells a duration.
fn seconds(value: &str) -> String {
    value.parse::<f64>().map_or_else(|_| value.to_owned(), |seconds| format!("{}ms", (seconds * 1e3).round()))
}
