//! Which web pages may read responses, where the settings say. A browser's preflight has no
//! credential, so it is never passed on.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use salver_http::Body;

use crate::context::{Context, Page};
use crate::state::Shared;

const PREFLIGHT_SECONDS: u32 = 600;

/// Returns the response to a preflight.
pub(crate) fn cors(shared: &Shared, context: &mut Context) -> Option<Response<Body>> {
    let asked = context.request.headers();
    let origin = asked.get(ORIGIN)?;
    let allowed = shared.allowed_origins.read();
    let is_allowed =
        |it: &String| it == "*" || it.as_bytes().eq_ignore_ascii_case(origin.as_bytes());
    context.page = match allowed.iter().any(is_allowed) {
        _ if allowed.is_empty() => return None,
        true => Page::Allowed(origin.clone()),
        false => Page::NotAllowed,
    };
    let method = asked.get(ACCESS_CONTROL_REQUEST_METHOD);
    let method = method.filter(|_| context.request.method() == Method::OPTIONS)?;
    let mut response = Response::new(Body::empty());
    *response.status_mut() = StatusCode::NO_CONTENT;
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, method.clone());
    headers.insert(ACCESS_CONTROL_MAX_AGE, PREFLIGHT_SECONDS.into());
    if let Some(names) = asked.get(ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    Some(response)
}

/// Replaces what the model's server has said. Cookies are never allowed.
pub(super) fn mark(page: Page, headers: &mut HeaderMap) {
    if matches!(page, Page::Unregulated) {
        return;
    }
    headers.remove(ACCESS_CONTROL_ALLOW_ORIGIN);
    headers.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
    headers.append(VARY, HeaderValue::from(ORIGIN));
    if let Page::Allowed(origin) = page {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    }
}
