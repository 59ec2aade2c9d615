//! The tokens of an OpenID Connect provider, which are checked against its published keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, decode, decode_header};
use parking_lot::RwLock;
use serde_json::Value;
use tracing::warn;

use super::{Rejection, strings};
use crate::remote::Remote;
use crate::spec::{Issuer, User};

/// Keys are fetched again at this age, so that one which the provider withdraws stops working.
const OLDEST_KEYS: Duration = Duration::from_secs(300);
/// A token that names an unknown key has them fetched sooner, but anyone can write such a token.
const SHORTEST_REFETCH: Duration = Duration::from_secs(5);
const CLOCK_SKEW_SECONDS: u64 = 30;

pub(super) struct Provider {
    pub spec: Issuer,
    /// Each with its ID. They stay while the provider is away.
    keys: RwLock<Vec<(Option<String>, DecodingKey)>>,
    last_fetch: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl Provider {
    pub fn new(spec: Issuer) -> Arc<Self> {
        Arc::new(Self {
            spec,
            keys: RwLock::default(),
            last_fetch: Arc::default(),
        })
    }

    /// The token's user, and the second at which it expires.
    pub async fn verify(self: &Arc<Self>, token: &str) -> Result<(User, i64), Rejection> {
        let header = decode_header(token).map_err(|_| Rejection::Unknown)?;
        let is_named = |id: &Option<String>| header.kid.is_none() || *id == header.kid;
        let has_key = self.keys.read().iter().any(|(id, _)| is_named(id));
        self.refresh(has_key).await;
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&self.spec.url]);
        rules.set_audience(&[&self.spec.audience]);
        rules.set_required_spec_claims(&["iss", "aud", "exp"]);
        (rules.leeway, rules.validate_nbf) = (CLOCK_SKEW_SECONDS, true);

        let keys = self.keys.read();
        let mut rejection = match keys.is_empty() {
            true => Rejection::Unavailable,
            false => Rejection::Unknown,
        };
        for (_, key) in keys.iter().filter(|(id, _)| is_named(id)) {
            match decode::<Value>(token, key, &rules).map_err(|error| error.into_kind()) {
                Ok(token) => return self.user(&token.claims),
                Err(ErrorKind::ExpiredSignature) => rejection = Rejection::Expired,
                Err(ErrorKind::InvalidAudience) => rejection = Rejection::OtherAudience,
                Err(_) => {}
            }
        }
        Err(rejection)
    }

    fn user(&self, claims: &Value) -> Result<(User, i64), Rejection> {
        // Keycloak has its roles in `realm_access.roles`, and Auth0 names claims by URLs.
        let claim = |name: &str| {
            let nested = || name.split('.').fold(claims, |value, part| &value[part]);
            claims.get(name).unwrap_or_else(nested)
        };
        let is_unverified =
            self.spec.username_claim == "email" && claims["email_verified"] == false;
        let name = claim(&self.spec.username_claim).as_str();
        let name = name.filter(|_| !is_unverified).ok_or(Rejection::Nameless)?;
        let user = User {
            name: name.to_owned(),
            groups: strings(claim(&self.spec.groups_claim)),
            ..User::default()
        };
        Ok((user, claims["exp"].as_f64().unwrap_or_default() as i64))
    }

    /// Waits only if the key is missing. The fetch outlives a caller that leaves.
    async fn refresh(self: &Arc<Self>, has_key: bool) {
        let lock = Arc::clone(&self.last_fetch);
        let (last, age) = match has_key {
            true => (lock.try_lock_owned().ok(), OLDEST_KEYS),
            false => (Some(lock.lock_owned().await), SHORTEST_REFETCH),
        };
        let Some(mut last) = last.filter(|last| last.is_none_or(|it| it.elapsed() >= age)) else {
            return;
        };
        let this = Arc::clone(self);
        let fetching = tokio::spawn(async move {
            if let Err(cause) = this.fetch().await {
                warn!(issuer = this.spec.url, cause, "cannot get an issuer's keys");
            }
            *last = Some(Instant::now());
        });
        if !has_key {
            let _ = fetching.await;
        }
    }

    async fn fetch(&self) -> Result<(), String> {
        let get = async |url: &str| {
            let remote = Remote::new(url, self.spec.authorities.as_deref())?;
            let body = remote.call(Method::GET, String::new()).await?;
            serde_json::from_slice::<Value>(&body).map_err(|error| error.to_string())
        };
        let base = self.spec.url.trim_end_matches('/');
        let discovery = get(&format!("{base}/.well-known/openid-configuration")).await?;
        let url = discovery["jwks_uri"].as_str();
        let url = url.filter(|url| url.starts_with("https://") || base.starts_with("http://"));
        let set = get(url.ok_or("its configuration has no jwks_uri of HTTPS")?).await?;
        let usable = |key: &Value| {
            let key: Jwk = serde_json::from_value(key.clone()).ok()?;
            let decoding = DecodingKey::from_jwk(&key).ok()?;
            // Whoever can read a symmetric key can sign with it.
            (decoding.family() != AlgorithmFamily::Hmac).then_some((key.common.key_id, decoding))
        };
        let keys = set["keys"].as_array().ok_or("its jwks_uri has no keys")?;
        *self.keys.write() = keys.iter().filter_map(usable).collect();
        Ok(())
    }
}
