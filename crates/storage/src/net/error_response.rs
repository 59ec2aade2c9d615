//! An HTTP response other than success.

use std::{
    cmp::Reverse,
    fmt,
    time::{Duration, SystemTime},
};

use http::{HeaderMap, StatusCode, header};
use reqwest::Response;

use super::{header_text, host};
use crate::{Error, redact};

/// Of the server's own words it keeps only the error code: messages echo keys, tokens and
/// signatures.
pub(crate) struct ErrorResponse {
    pub status: StatusCode,
    /// Such as `NoSuchBucket`, or empty.
    pub code: String,
    pub headers: HeaderMap,
    pub url: url::Url,
}

impl ErrorResponse {
    pub async fn read(mut response: Response) -> Self {
        let mut body = Vec::new();
        while body.len() < 4096
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let body = String::from_utf8_lossy(&body);
        let headers = std::mem::take(response.headers_mut());
        let named =
            header_text(&headers, "x-error-code").or(header_text(&headers, "x-ms-error-code"));
        let code = named
            .filter(|code| is_code(code))
            .or_else(|| code_in(&body))
            .unwrap_or_default()
            .to_owned();
        Self {
            status: response.status(),
            code,
            headers,
            url: response.url().clone(),
        }
    }

    pub fn is_transient(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 429 | 500 | 502..=504 | 520..=524)
            || matches!(self.code.as_str(), "RequestTimeout" | "RetriableException")
    }

    /// `Retry-After`, as seconds or as a date, or else the reset of a `RateLimit`.
    pub fn retry_after(&self) -> Option<Duration> {
        let Some(value) = header_text(&self.headers, header::RETRY_AFTER) else {
            // Every response of the Hub has this header, so it is a reason to wait only with a 429.
            let limits = self
                .headers
                .get_all("ratelimit")
                .iter()
                .filter_map(|value| value.to_str().ok());
            return reset_of(limits).filter(|_| self.status == StatusCode::TOO_MANY_REQUESTS);
        };
        match value.parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => httpdate::parse_http_date(value)
                .ok()?
                .duration_since(SystemTime::now())
                .ok(),
        }
    }

    /// What the status alone says. `help` tells where this store's credentials come from.
    pub fn by_status(&self, help: &'static str) -> Error {
        match self.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Error::Denied {
                reason: self.to_string(),
                help,
            },
            StatusCode::NOT_FOUND | StatusCode::GONE => Error::NotFound(redact(self.url.as_str())),
            _ => Error::Protocol(self.to_string()),
        }
    }
}

impl fmt::Display for ErrorResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} answered {}", host(&self.url), self.status)?;
        if self.code.is_empty() {
            Ok(())
        } else {
            write!(f, " ({})", self.code)
        }
    }
}

/// Of quotas such as `"api";r=0;t=40`, the seconds `t` until the one with the fewest requests `r`
/// is renewed.
fn reset_of<'a>(headers: impl Iterator<Item = &'a str>) -> Option<Duration> {
    let quotas = headers
        .flat_map(|header| header.split(','))
        .filter_map(|quota| {
            let number = |key| {
                quota
                    .split(';')
                    .find_map(|item| item.trim().strip_prefix(key)?.parse::<u64>().ok())
            };
            Some((Reverse(number("r=").unwrap_or_default()), number("t=")?))
        });
    quotas
        .max()
        .map(|(_, seconds)| Duration::from_secs(seconds))
}

/// The error code in a body of Amazon's and Azure's XML, or of the JSON of OAuth, registries and
/// Hadoop.
pub(crate) fn code_in(body: &str) -> Option<&str> {
    let between = |start, end| {
        Some(
            body.split_once(start)?
                .1
                .trim_start_matches([' ', '"'])
                .split_once(end)?
                .0,
        )
    };
    let in_json = [r#""error":"#, r#""code":"#, r#""exception":"#].map(|key| between(key, '"'));
    [between("<Code>", '<')]
        .into_iter()
        .chain(in_json)
        .flatten()
        .find(|code| is_code(code))
}

fn is_code(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
}
