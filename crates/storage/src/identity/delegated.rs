//! The identities whose tokens object_store obtains and renews: Azure's, and Google's service
//! accounts. The transfers are ours, since its client ignores `Retry-After` and cannot name every
//! key.

use std::sync::Arc;

use object_store::{
    ClientOptions, CredentialProvider, RetryConfig,
    client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody},
};
use reqwest::Client;

use crate::{
    Env, Error, Result,
    net::{Request, client, code_in, root_cause},
    settings::Settings,
};

/// Makes object_store reach token services with our roots and proxies.
#[derive(Debug)]
pub(crate) struct Connector(Client);

impl Connector {
    pub fn new(client: Client) -> Self {
        Self(client)
    }

    /// For a metadata service, which is on the local network or not there at all: no proxy, and
    /// little patience.
    pub fn nearby(env: &Env, settings: Settings) -> Result<Self> {
        client::direct(env, &super::impatient(settings)).map(Self)
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

/// The default keeps trying for three minutes, which is long to wait for "no credentials".
pub(crate) fn retries() -> RetryConfig {
    RetryConfig {
        max_retries: 3,
        ..RetryConfig::default()
    }
}

/// The current credential, which the provider renews before it expires.
pub(crate) async fn current<T>(
    provider: &dyn CredentialProvider<Credential = T>,
    help: &'static str,
) -> Result<Arc<T>> {
    provider
        .get_credential()
        .await
        .map_err(|error| unusable(&error, help))
}

pub(crate) fn unusable(error: &object_store::Error, help: &'static str) -> Error {
    let cause = root_cause(error);
    // A token service's response can echo the request, with its token, so only the status and the
    // code are kept.
    let reason = match cause.split_once("status code: ") {
        Some((_, response)) => {
            let (status, body) = response.split_once(':').unwrap_or((response, ""));
            let code = code_in(body)
                .map(|code| format!(" ({code})"))
                .unwrap_or_default();
            format!("the token service answered {status}{code}")
        }
        None => cause,
    };
    Error::Credentials { reason, help }
}

/// Lets one of object_store's authorizers sign a request. They panic on what a header cannot hold,
/// so whatever they will put there is passed as `in_headers` and checked first.
pub(crate) fn sign(
    request: &mut Request,
    in_headers: &[&str],
    help: &'static str,
    authorizer: impl FnOnce(&mut HttpRequest) -> object_store::Result<()>,
) -> Result<()> {
    if in_headers
        .iter()
        .any(|text| text.contains(char::is_control))
    {
        return Err(Error::Credentials {
            reason: "a key or token has a control character".into(),
            help,
        });
    }
    let mut signed = HttpRequest::new(HttpRequestBody::empty());
    *signed.method_mut() = request.method.clone();
    *signed.uri_mut() = request
        .url
        .as_str()
        .parse()
        .map_err(|_| Error::InvalidUri("it is too long or malformed"))?;
    *signed.headers_mut() = std::mem::take(&mut request.headers);
    authorizer(&mut signed).map_err(|error| unusable(&error, help))?;
    request.headers = signed.into_parts().0.headers;
    Ok(())
}
