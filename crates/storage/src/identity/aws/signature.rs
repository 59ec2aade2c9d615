//! AWS Signature Version 4. object_store's signer covers headers that proxies rewrite, and drops
//! `.` from a path.

use aws_lc_rs::{digest, hmac};
use http::{HeaderName, header};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;

use super::Keys;
use crate::{
    Error, Result,
    digest::hex,
    net::{Request, escape, host, secret_header},
};

impl Keys {
    pub fn sign(&self, request: &mut Request, service: &str, region: &str) -> Result<()> {
        self.sign_at(request, service, region, Timestamp::now())
    }

    fn sign_at(
        &self,
        request: &mut Request,
        service: &str,
        region: &str,
        now: Timestamp,
    ) -> Result<()> {
        let sha256 = |bytes: &[u8]| hex(digest::digest(&digest::SHA256, bytes).as_ref());
        let header = |name, value: &str| {
            let reason = "a key or token has a control character".to_owned();
            secret_header(name, value, name).map_err(|_| Error::Credentials {
                reason,
                help: super::HELP,
            })
        };
        let (time, payload) = (
            now.strftime("%Y%m%dT%H%M%SZ").to_string(),
            sha256(request.body.as_deref().unwrap_or(&[])),
        );
        request.headers.extend([header("x-amz-date", &time)?]);
        if service == "s3" {
            request
                .headers
                .extend([header("x-amz-content-sha256", &payload)?]);
        }
        if let Some(token) = &self.session_token {
            request
                .headers
                .extend([header("x-amz-security-token", token)?]);
        }

        let signed = request.headers.iter().filter(|(name, _)| is_signed(name));
        let mut signed = Vec::from_iter(
            signed.map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default())),
        );
        signed.push(("host", host(&request.url)));
        signed.sort();
        let names = Vec::from_iter(signed.iter().map(|(name, _)| *name)).join(";");
        let headers = String::from_iter(
            signed
                .iter()
                .map(|(name, value)| format!("{name}:{}\n", value.trim())),
        );
        // A store decodes the path and encodes it again, so an escaped slash is signed as a slash.
        let path = percent_decode_str(request.url.path()).decode_utf8_lossy();
        let path = Vec::from_iter(path.split('/').map(escape)).join("/");
        let mut query = Vec::from_iter(
            request
                .url
                .query_pairs()
                .map(|(name, value)| (escape(&name), escape(&value))),
        );
        query.sort();
        let query =
            Vec::from_iter(query.iter().map(|(name, value)| format!("{name}={value}"))).join("&");
        let canonical = [
            request.method.as_str(),
            &path,
            &query,
            &headers,
            &names,
            &payload,
        ]
        .join("\n");

        let scope = [&time[..8], region, service, "aws4_request"];
        let text = [
            "AWS4-HMAC-SHA256",
            &time,
            &scope.join("/"),
            &sha256(canonical.as_bytes()),
        ]
        .join("\n");
        let mac = |key: Vec<u8>, part: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes())
                .as_ref()
                .to_vec()
        };
        let key = format!("AWS4{}", self.secret_access_key).into_bytes();
        let signature = hex(&scope.into_iter().chain([text.as_str()]).fold(key, mac));
        let credential = format!("{}/{}", self.access_key_id, scope.join("/"));
        let value = format!(
            "AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, \
             Signature={signature}"
        );
        request.headers.extend([header("authorization", &value)?]);
        Ok(())
    }
}

/// Only those that must be. Proxies rewrite others, such as `Accept-Encoding` and `Range`.
fn is_signed(name: &HeaderName) -> bool {
    name == header::CONTENT_TYPE
        || name.as_str().starts_with("x-amz-")
        || name.as_str().starts_with("x-goog-")
}

#[cfg(test)]
mod tests {
    use url::Url;

    use super::*;
    use crate::net::object_url;

    /// The expected values are botocore's, for the same requests with the key's slashes unescaped.
    #[test]
    fn signatures_are_those_of_the_aws_sdk() {
        let keys = Keys {
            access_key_id: "id".into(),
            secret_access_key: "key".into(),
            session_token: Some("t".into()),
        };
        let url = |text| Url::parse(text).unwrap();
        for (mut request, service, expected) in [
            (
                Request::get(object_url(&url("https://store:9000/b"), "m/./a é")),
                "s3",
                "75b305c8149a05f675e90faa1e26d93c8c10e36d282c612360fd6631b4cd74d2",
            ),
            (
                Request::form(url("https://sts/?b=%2F&a=1"), &[("Action", "AssumeRole")]),
                "sts",
                "3b865858b91f35eedcbe04046e240ca69c5083fc02e18c3194463f39bf46984d",
            ),
        ] {
            keys.sign_at(
                &mut request,
                service,
                "eu-west-1",
                "2025-01-02T03:04:05Z".parse().unwrap(),
            )
            .unwrap();
            assert_eq!(
                request.headers["authorization"]
                    .to_str()
                    .unwrap()
                    .rsplit('=')
                    .next(),
                Some(expected)
            );
        }
    }
}
