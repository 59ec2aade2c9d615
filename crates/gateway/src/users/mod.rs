//! The callers that bring a token: of an OpenID Connect provider, or one that the feed's
//! [`Reviewer`] knows.
//!
//! A verdict is remembered for a short while. Anyone can make up a token, so the reviews of tokens
//! that have never been valid are rationed.

mod oidc;

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use jsonwebtoken::dangerous::insecure_decode_claims;
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::timeout;
use tracing::warn;

use self::oidc::Provider;
use crate::spec::{ApiKey, Issuer, Reviewer, Service, ServiceId, User};

/// The seconds for which a verdict holds, and so for which a withdrawn right may still work.
const VERDICT_SECONDS: i64 = 30;
/// The seconds for which a token that was valid is no stranger's.
const FAMILIAR_SECONDS: i64 = 600;
const MOST_TOKENS: usize = 20_000;
const REVIEWS_AT_ONCE: usize = 16;
const REVIEW_TIMEOUT: Duration = Duration::from_secs(5);
/// Reviews of strangers' tokens, each second: for one address, and for all.
const STRANGERS_RATES: [u32; 2] = [20, 100];
const BURST_SECONDS: u32 = 10;

/// Why a request has no identity.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("this needs a key or a token; send it as `Authorization: Bearer SECRET`")]
    Missing,
    #[error("the key or token is not valid")]
    Unknown,
    #[error("the key or token has expired")]
    Expired,
    #[error("the token is for another audience")]
    OtherAudience,
    #[error("the token names no verified user")]
    Nameless,
    #[error("too many unknown tokens are being checked")]
    TooMany,
    #[error("the token cannot be checked just now")]
    Unavailable,
}

/// A token's user, and what it has been found to be allowed.
pub(crate) struct Session {
    pub user: User,
    /// `None` for a provider's user, which goes by its groups.
    verdicts: Option<Mutex<HashMap<ServiceId, Arc<OnceCell<bool>>>>>,
}

impl Session {
    pub fn is_reviewed(&self) -> bool {
        self.verdicts.is_some()
    }

    /// False until [`Users::authorize`] has found otherwise.
    pub fn allows(&self, service: &Service) -> bool {
        match &self.verdicts {
            Some(all) => all.lock().get(&service.id).and_then(|it| it.get()) == Some(&true),
            None => (service.access.groups.iter()).any(|it| self.user.groups.contains(it)),
        }
    }
}

#[derive(Clone)]
struct Remembered {
    /// Requests that come together share one review.
    session: Arc<OnceCell<Option<Arc<Session>>>>,
    until: i64,
    is_familiar: bool,
}

impl Remembered {
    fn is_valid(&self) -> bool {
        matches!(self.session.get(), Some(Some(_)))
    }
}

pub(crate) struct Users {
    pub reviewer: OnceLock<Box<dyn Reviewer>>,
    providers: RwLock<Vec<Arc<Provider>>>,
    tokens: Mutex<HashMap<[u8; 32], Remembered>>,
    turns: Semaphore,
    each_stranger: DefaultKeyedRateLimiter<IpAddr>,
    all_strangers: DefaultDirectRateLimiter,
}

impl Default for Users {
    fn default() -> Self {
        let positive = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
        let [each, all] = STRANGERS_RATES.map(|rate| {
            Quota::per_second(positive(rate)).allow_burst(positive(rate * BURST_SECONDS))
        });
        Self {
            reviewer: OnceLock::new(),
            providers: RwLock::default(),
            tokens: Mutex::default(),
            turns: Semaphore::new(REVIEWS_AT_ONCE),
            each_stranger: RateLimiter::keyed(each),
            all_strangers: RateLimiter::direct(all),
        }
    }
}

impl Users {
    pub fn set_issuers(&self, issuers: &[Issuer]) {
        let mut providers = self.providers.write();
        if !providers.iter().map(|it| &it.spec).eq(issuers) {
            *providers = issuers.iter().cloned().map(Provider::new).collect();
            self.tokens.lock().clear();
        }
    }

    pub async fn authenticate(&self, token: &str, from: IpAddr) -> Result<Arc<Session>, Rejection> {
        let (digest, now) = (ApiKey::digest_of(token), Timestamp::now().as_second());
        let known = self.tokens.lock().get(&digest).cloned();
        if let Some(known) = known.filter(|it| it.until > now && it.is_valid()) {
            return (known.session.get().cloned().flatten()).ok_or(Rejection::Unknown);
        }
        // These only choose who is to check the token.
        let claims = insecure_decode_claims::<Value>(token).unwrap_or_default();
        let mut rejection = Rejection::Unknown;
        let providers = self.providers.read().clone();
        for provider in providers.iter().filter(|it| claims["iss"] == it.spec.url) {
            match provider.verify(token).await {
                Ok((user, expiry)) => return Ok(self.remember_verified(digest, user, expiry, now)),
                Err(cause) => rejection = cause,
            }
        }
        let Some(reviewer) = self.reviewer.get() else {
            return Err(rejection);
        };
        let remembered = self.place_of_review(digest, from, now)?;
        let review = async || {
            let audiences = strings(&claims["aud"]);
            let user = self
                .in_turn(reviewer.authenticate(token, &audiences))
                .await?;
            let verdicts = Some(Mutex::default());
            Ok(user.map(|user| Arc::new(Session { user, verdicts })))
        };
        let session = remembered.session.get_or_try_init(review).await?;
        session.clone().ok_or(rejection)
    }

    /// Finds out whether the session may use the service, for [`Session::allows`].
    pub async fn authorize(&self, session: &Session, service: &ServiceId) -> Result<(), Rejection> {
        if let Some((verdicts, reviewer)) = session.verdicts.as_ref().zip(self.reviewer.get()) {
            let verdict = Arc::clone(verdicts.lock().entry(service.clone()).or_default());
            let review = || self.in_turn(reviewer.authorize(&session.user, service));
            verdict.get_or_try_init(review).await?;
        }
        Ok(())
    }

    async fn in_turn<T>(
        &self,
        review: impl Future<Output = Result<T, String>>,
    ) -> Result<T, Rejection> {
        let waiting = async {
            let _turn = self.turns.acquire().await;
            review
                .await
                .inspect_err(|cause| warn!(cause, "cannot review a token"))
        };
        let outcome = timeout(REVIEW_TIMEOUT, waiting).await.ok();
        outcome.and_then(Result::ok).ok_or(Rejection::Unavailable)
    }

    fn remember_verified(
        &self,
        digest: [u8; 32],
        user: User,
        expiry: i64,
        now: i64,
    ) -> Arc<Session> {
        let verdicts = None;
        let session = Arc::new(Session { user, verdicts });
        let remembered = Remembered {
            session: Arc::new(Some(Arc::clone(&session)).into()),
            until: expiry.min(now + VERDICT_SECONDS),
            is_familiar: true,
        };
        remember(&mut self.tokens.lock(), digest, remembered, now);
        session
    }

    fn place_of_review(
        &self,
        digest: [u8; 32],
        from: IpAddr,
        now: i64,
    ) -> Result<Remembered, Rejection> {
        let mut tokens = self.tokens.lock();
        let is_familiar = match tokens.get(&digest) {
            Some(known) if known.until > now => return Ok(known.clone()),
            Some(known) => known.is_valid() || (known.is_familiar && !known.session.initialized()),
            None => false,
        };
        if !is_familiar {
            if self.each_stranger.len() > MOST_TOKENS {
                self.each_stranger.retain_recent();
            }
            if self.each_stranger.check_key(&from).is_err() || self.all_strangers.check().is_err() {
                return Err(Rejection::TooMany);
            }
        }
        let remembered = Remembered {
            session: Arc::default(),
            until: now + VERDICT_SECONDS,
            is_familiar,
        };
        remember(&mut tokens, digest, remembered.clone(), now);
        Ok(remembered)
    }
}

fn remember(
    tokens: &mut HashMap<[u8; 32], Remembered>,
    digest: [u8; 32],
    new: Remembered,
    now: i64,
) {
    if tokens.len() >= MOST_TOKENS {
        tokens.retain(|_, it| it.is_valid() && it.until + FAMILIAR_SECONDS > now);
        // Or the next token would have to search them all again.
        if tokens.len() > MOST_TOKENS / 2 {
            tokens.clear();
        }
    }
    tokens.insert(digest, new);
}

/// A claim that is one string, or a list of them.
fn strings(claim: &Value) -> Vec<String> {
    let items = claim
        .as_array()
        .map_or(std::slice::from_ref(claim), Vec::as_slice);
    items
        .iter()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}
