//! Signing in to a registry. Its first error response says how: with the password, or with a token
//! from a service.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use http::{HeaderMap, StatusCode, header};
use reqwest::Client;
use serde::Deserialize;
use tokio::sync::Mutex;
use url::Url;

use crate::{
    Error, Result, Silent,
    net::{
        ErrorResponse, Plain, Remote, Request, Service, extend, header_text, host, not_a_listing,
        secret_header,
    },
    settings::Settings,
};

const HELP: &str = "check the image's name, and that the pod's first image pull Secret, or the \
                    Docker config.json in KSERVE_OCI_DOCKER_CONFIG, has a login for the registry";

pub(super) struct Registry {
    pub home: Url,
    pub repository: String,
    /// The `Authorization` header of the user's password; empty for anonymous access.
    pub login: HeaderMap,
    pub client: Client,
    pub settings: Settings,
    /// The registry's `WWW-Authenticate`, once it has sent one.
    pub challenge: Arc<OnceLock<String>>,
    /// The `Authorization` header of a token, and when to renew it.
    pub token: Mutex<Option<(HeaderMap, Instant)>>,
}

#[async_trait]
impl Service for Registry {
    async fn authorize(&self, request: &mut Request) -> Result<()> {
        let Some(challenge) = self.challenge.get() else {
            return Ok(());
        };
        if !challenge
            .get(..6)
            .is_some_and(|scheme| scheme.eq_ignore_ascii_case("bearer"))
        {
            request.headers.extend(self.login.clone());
            return Ok(());
        }
        let mut token = self.token.lock().await;
        let (headers, _) = match &*token {
            Some(current) if Instant::now() < current.1 => current,
            _ => token.insert(self.new_token(challenge).await?),
        };
        request.headers.extend(headers.clone());
        Ok(())
    }

    fn explain(&self, response: &ErrorResponse) -> Error {
        // A host that a redirect led to must not get to say where the password goes.
        if response.status == StatusCode::UNAUTHORIZED
            && response.url.origin() == self.home.origin()
            && let Some(challenge) = header_text(&response.headers, header::WWW_AUTHENTICATE)
        {
            self.challenge.get_or_init(|| challenge.to_owned());
        }
        response.by_status(HELP)
    }
}

impl Registry {
    async fn new_token(&self, challenge: &str) -> Result<(HeaderMap, Instant)> {
        let realm = parameter(challenge, "realm").and_then(|realm| Url::parse(realm).ok());
        let realm =
            realm.filter(|realm| realm.scheme() == "https" || realm.scheme() == self.home.scheme());
        let Some(realm) = realm else {
            return Err(Error::Protocol(format!(
                "{} names no token service with HTTPS",
                host(&self.home)
            )));
        };
        let scope = format!("repository:{}:pull", self.repository);
        let mut query = vec![("scope", parameter(challenge, "scope").unwrap_or(&scope))];
        query.extend(parameter(challenge, "service").map(|service| ("service", service)));
        let mut url = extend(&realm, [], &query);
        url.set_path(realm.path());

        let service = Plain {
            headers: self.login.clone(),
            help: HELP,
        };
        let remote = Remote::new(self.client.clone(), &realm, service, self.settings);
        let Token {
            token,
            access_token,
            expires_in,
        } = remote.document(&url, &Silent).await?.json()?;
        let token = token.or(access_token).ok_or_else(|| not_a_listing(&url))?;
        let header = secret_header(
            "authorization",
            &format!("Bearer {token}"),
            "the registry's token",
        )?;
        let lifetime = Duration::from_secs(expires_in.unwrap_or(60).min(3600));
        Ok((
            HeaderMap::from_iter([header]),
            Instant::now() + lifetime / 2,
        ))
    }
}

/// The value of `name` in `Bearer realm="…",service="…"`.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let mut rest = challenge.split_once(' ')?.1;
    loop {
        let (key, after) = rest.split_once('=')?;
        let (value, after) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(',').unwrap_or((after, "")),
        };
        if key.trim_matches([' ', ',']).eq_ignore_ascii_case(name) {
            return Some(value);
        }
        rest = after;
    }
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
    expires_in: Option<u64>,
}
