//! Azure's connection strings, in the forms that its portal and its documents give.

use url::{Host, Url};

/// The emulator's account, whose key is public and the same everywhere.
const EMULATOR: &str = "AccountName=devstoreaccount1;BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;\
    AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

/// Where the accounts of one of Azure's clouds are.
#[derive(Clone, Debug)]
pub(super) struct Cloud {
    protocol: String,
    suffix: String,
}

impl Cloud {
    pub(super) fn endpoint(&self, account: &str) -> String {
        format!("{}://{account}.blob.{}", self.protocol, self.suffix)
    }
}

/// The storage options that `text` stands for, and its cloud. Fields for queues, tables and files are ignored.
pub(super) fn parse(text: &str) -> (Vec<(&'static str, String)>, Cloud) {
    // An environment file may keep the quotes that a shell would take off.
    let text = text.trim().trim_matches(['"', '\'']);
    let field = |wanted: &str| {
        let mut pairs = text.split(';').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.rfind(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    };
    if field("UseDevelopmentStorage").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return parse(EMULATOR);
    }
    let endpoint = field("BlobEndpoint");
    let options = [
        ("account_name", field("AccountName").or_else(|| account_of(endpoint.as_deref()?))),
        ("account_key", field("AccountKey")),
        ("sas_token", field("SharedAccessSignature")),
        ("endpoint", endpoint),
    ];
    let cloud = Cloud {
        protocol: field("DefaultEndpointsProtocol").unwrap_or_else(|| "https".to_owned()),
        suffix: field("EndpointSuffix").unwrap_or_else(|| "core.windows.net".to_owned()),
    };
    (options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(), cloud)
}

/// A string with a signature names no account. It begins the host's name or, on an emulator, the path.
pub(super) fn account_of(endpoint: &str) -> Option<String> {
    let url = Url::parse(endpoint).ok()?;
    let name = match (url.host()?, url.path_segments()?.next()) {
        (_, Some(first)) if !first.is_empty() => first,
        (Host::Domain(domain), _) => domain.split('.').next()?.trim_end_matches("-secondary"),
        // Only a signature can do without the name, and with one the name is never sent.
        _ => "unnamed",
    };
    Some(name.to_owned())
}
