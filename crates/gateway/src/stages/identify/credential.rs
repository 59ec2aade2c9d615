//! The key or token that a request brings. One that the gateway knows goes no further, so that no
//! model learns its callers' secrets.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use salver_api::api_key::{PASS_HEADER, PASS_PREFIX, SECRET_PREFIX};

use crate::caller::Identity;
use crate::context::Context;
use crate::keys::{Key, Keys};
use crate::spec::ApiKey;
use crate::state::Shared;
use crate::users::Rejection;

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const LONGEST_SECRET: usize = 16 << 10;

/// How the names of headers begin by which Salver, and other proxies, tell a server who is calling.
const OUR_IDENTITY: [&str; 2] = ["x-salver-caller", "x-salver-groups"];
const OTHERS_IDENTITY: [&str; 8] = [
    "kubeflow-groups",
    "kubeflow-userid",
    "x-auth-request-",
    "x-forwarded-email",
    "x-forwarded-groups",
    "x-forwarded-preferred-username",
    "x-forwarded-user",
    "x-remote-",
];

fn secret<'a>(name: &HeaderName, value: &'a HeaderValue) -> Option<&'a str> {
    let mut text = value.to_str().ok()?.trim();
    if name == AUTHORIZATION {
        let (scheme, rest) = text.split_once(' ')?;
        text = scheme
            .eq_ignore_ascii_case("bearer")
            .then_some(rest.trim())?;
    }
    (1..=LONGEST_SECRET).contains(&text.len()).then_some(text)
}

fn has_expired(second: i64) -> bool {
    second <= Timestamp::now().as_second()
}

/// Any other key may have been given to someone who is not meant to reach internal services.
pub(super) fn take_pass(keys: &Keys, headers: &mut HeaderMap) -> Result<Arc<Key>, Rejection> {
    let secret = headers.remove(PASS_HEADER).ok_or(Rejection::Missing)?;
    let key = keys.find(&ApiKey::digest_of(secret));
    let pass = key.filter(|key| key.spec.parts().1.starts_with(PASS_PREFIX));
    match pass.ok_or(Rejection::Unknown)? {
        pass if pass.spec.expires.is_none_or(has_expired) => Err(Rejection::Expired),
        pass => Ok(pass),
    }
}

/// Clients may send both headers, with a placeholder in one. So a key in either counts.
pub(super) fn identify(keys: &Keys, headers: &mut HeaderMap) -> Identity {
    for name in forged_headers(headers, false) {
        headers.remove(name);
    }
    let mut identity = Identity::None(Rejection::Missing);
    for name in [AUTHORIZATION, API_KEY] {
        let Some(secret) = headers.get(&name).and_then(|value| secret(&name, value)) else {
            continue;
        };
        let found = match keys.find(&ApiKey::digest_of(secret)) {
            Some(key) if key.spec.expires.is_some_and(has_expired) => {
                Identity::None(Rejection::Expired)
            }
            Some(key) => Identity::Key(key),
            None if secret.starts_with(SECRET_PREFIX) => Identity::None(Rejection::Unknown),
            None => Identity::Unchecked(name.clone()),
        };
        if !matches!(found, Identity::Unchecked(_)) {
            headers.remove(name);
        }
        identity = match (&identity, &found) {
            (Identity::Key(_), _) => identity,
            (Identity::None(Rejection::Missing), _) | (_, Identity::Key(_)) => found,
            _ => identity,
        };
    }
    identity
}

/// Finds the user of a token that has not been checked yet.
pub async fn check_token(shared: &Shared, context: &mut Context) {
    let (headers, caller) = (context.request.headers_mut(), &mut context.caller);
    let Identity::Unchecked(name) = &caller.identity else {
        return;
    };
    let token = headers.get(name).and_then(|value| secret(name, value));
    let checking = shared
        .users
        .authenticate(token.unwrap_or_default(), caller.address);
    caller.identity = match checking.await {
        Ok(session) => {
            remove_credentials(headers);
            Identity::User(session)
        }
        Err(rejection) => Identity::None(rejection),
    };
}

pub fn remove_credentials(headers: &mut HeaderMap) {
    headers.remove(AUTHORIZATION);
    headers.remove(API_KEY);
}

/// Those by which a caller claims an identity. `of_others` adds other proxies' headers, which a
/// service that relies on such a proxy needs.
pub fn forged_headers(headers: &HeaderMap, of_others: bool) -> Vec<HeaderName> {
    let starts = if of_others {
        &OTHERS_IDENTITY[..]
    } else {
        &OUR_IDENTITY
    };
    // WSGI and CGI take an underscore for a dash.
    let is_same = |(own, known): (u8, u8)| own == known || (own, known) == (b'_', b'-');
    let is_forged = |name: &&HeaderName| {
        let name = name.as_str();
        if !name.starts_with(['x', 'k']) {
            return false;
        }
        let begins = |start: &&str| {
            name.len() >= start.len() && name.bytes().zip(start.bytes()).all(is_same)
        };
        starts.iter().any(begins)
    };
    headers.keys().filter(is_forged).cloned().collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_secret_is_found_however_its_header_is_spaced(
            scheme in "[bB][eE][aA][rR][eE][rR] {1,3}",
            wanted in "[!-~]{1,80}",
            after in "[ \t]{0,2}",
        ) {
            let bearer = HeaderValue::try_from(format!("{scheme}{wanted}{after}")).unwrap();
            prop_assert_eq!(secret(&AUTHORIZATION, &bearer), Some(&*wanted));
            let bare = HeaderValue::try_from(format!("{wanted}{after}")).unwrap();
            prop_assert_eq!(secret(&API_KEY, &bare), Some(&*wanted));
            prop_assert_eq!(secret(&AUTHORIZATION, &bare), None);
        }
    }
}
