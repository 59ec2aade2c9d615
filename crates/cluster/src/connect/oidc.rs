//! A kubeconfig's `oidc` auth provider.
//!
//! kube's own needs a client secret, ignores the issuer's CA, and forgets a renewed refresh token.
//! Most issuers take each refresh token once, so that would sign the user out of kubectl.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::{HeaderValue, Request, header};
use salver_tls::Verifier;
use serde_json::Value;
use tokio::sync::Mutex;
use tower::BoxError;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
/// A token must outlast the request that carries it.
const MARGIN: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(30);

type Settings = HashMap<String, String>;

pub struct Oidc {
    settings: Mutex<Settings>,
    /// The kubeconfig files, one of which holds the tokens.
    files: Vec<PathBuf>,
}

impl Oidc {
    pub fn new(mut settings: Settings, files: Vec<PathBuf>) -> Self {
        settings.retain(|_, value| !value.is_empty());
        Self {
            settings: Mutex::new(settings),
            files,
        }
    }

    pub async fn authorize<B>(
        self: Arc<Self>,
        mut request: Request<B>,
    ) -> Result<Request<B>, BoxError> {
        let mut settings = self.settings.lock().await;
        if settings
            .get(ID_TOKEN)
            .is_none_or(|token| has_expired(token))
        {
            let renewed = renew(&settings)
                .await
                .map_err(|cause| format!("cannot renew the OIDC token: {cause}"))?;
            for file in &self.files {
                if let Err(error) = save(file, &settings, &renewed) {
                    eprintln!(
                        "warning: cannot save the renewed OIDC token in {}: {error}",
                        file.display()
                    );
                }
            }
            settings.extend(renewed);
        }
        let mut value = HeaderValue::try_from(format!("Bearer {}", settings[ID_TOKEN]))?;
        value.set_sensitive(true);
        request.headers_mut().insert(header::AUTHORIZATION, value);
        Ok(request)
    }
}

/// A token that does not say is left for the API server to judge.
fn has_expired(token: &str) -> bool {
    let claims = token
        .split('.')
        .nth(1)
        .and_then(|claims| URL_SAFE_NO_PAD.decode(claims).ok());
    let expiry =
        claims.and_then(|claims| serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64());
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    expiry.is_some_and(|expiry| expiry < (now + MARGIN).as_secs_f64())
}

/// A new ID token, and a new refresh token if the issuer gives one.
async fn renew(settings: &Settings) -> Result<Settings, BoxError> {
    let required = |key| {
        settings
            .get(key)
            .ok_or_else(|| format!("the kubeconfig has no {key}; sign in again"))
    };
    let (issuer, id, refresh_token) = (
        required("idp-issuer-url")?,
        required("client-id")?,
        required(REFRESH_TOKEN)?,
    );
    let anchors = match (
        settings.get("idp-certificate-authority-data"),
        settings.get("idp-certificate-authority"),
    ) {
        (Some(data), _) => salver_tls::certificates(&STANDARD.decode(data)?)?,
        (None, Some(file)) => {
            salver_tls::certificates(&fs::read(file).map_err(|error| format!("{file}: {error}"))?)?
        }
        (None, None) => rustls_native_certs::load_native_certs().certs,
    };
    let tls = Verifier::new(anchors).into_builder().with_no_client_auth();
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .timeout(TIMEOUT)
        .build()?;

    let discovery = format!(
        "{}/.well-known/openid-configuration",
        issuer.trim_end_matches('/')
    );
    let metadata: Value = client
        .get(discovery)
        .send()
        .await?
        .error_for_status()?
        .json()
        .await?;
    let endpoint = metadata["token_endpoint"]
        .as_str()
        .ok_or("the issuer names no token_endpoint")?;
    let grant = |client_fields: &[(&str, &str)]| {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
        ])
        .extend_pairs(client_fields);
        client
            .post(endpoint)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.finish())
    };
    let response = match settings.get("client-secret") {
        None => grant(&[("client_id", id)]).send().await?,
        // Issuers differ on where they take the secret.
        Some(secret) => match grant(&[]).basic_auth(id, Some(secret)).send().await? {
            response if response.status().is_success() => response,
            _ => {
                grant(&[("client_id", id), ("client_secret", secret)])
                    .send()
                    .await?
            }
        },
    };
    if !response.status().is_success() {
        return Err(format!("the issuer answered {}; sign in again", response.status()).into());
    }
    let tokens: Value = response.json().await?;
    // They go into a YAML file as they are.
    let is_plain = |token: &&str| {
        token
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !b"\"'\\,[]{}".contains(&byte))
    };
    let token = |name| {
        tokens[name]
            .as_str()
            .filter(|token| !token.is_empty())
            .filter(is_plain)
            .map(str::to_owned)
    };
    let id_token = token("id_token").ok_or("the issuer gave no ID token")?;
    let refresh_token = token("refresh_token").map(|token| (REFRESH_TOKEN.to_owned(), token));
    Ok([(ID_TOKEN.to_owned(), id_token)]
        .into_iter()
        .chain(refresh_token)
        .collect())
}

/// Replaces the tokens in the file's text, so that its comments and order stay.
fn save(file: &Path, old: &Settings, new: &Settings) -> io::Result<()> {
    let Ok(before) = fs::read_to_string(file) else {
        return Ok(());
    };
    let mut after = before.clone();
    for (key, old, new) in new
        .iter()
        .filter_map(|(key, new)| Some((key, old.get(key)?, new)))
    {
        let follows_key = |at: &usize| {
            after[..*at]
                .trim_end_matches([' ', '"', '\'', ':'])
                .ends_with(key.as_str())
        };
        if let Some(at) = after
            .match_indices(old.as_str())
            .map(|(at, _)| at)
            .find(follows_key)
        {
            after.replace_range(at..at + old.len(), new);
        }
    }
    if after == before {
        return Ok(());
    }
    let file = file.canonicalize()?;
    let mut staged = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    staged.write_all(after.as_bytes())?;
    staged
        .as_file()
        .set_permissions(file.metadata()?.permissions())?;
    staged.as_file().sync_all()?;
    staged.persist(&file).map(drop).map_err(|error| error.error)
}
