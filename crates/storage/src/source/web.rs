//! `http://` and `https://`: one file, or one archive.

use async_trait::async_trait;
use http::{HeaderMap, StatusCode, header};
use reqwest::Response;
use url::Url;

use super::Context;
use crate::{
    Error, Result,
    archive::Format,
    destination::RelativePath,
    engine::{Listing, Object, Version, content_range},
    net::{
        Backoff, Refusal, Remote, Service,
        client::{self, Trust},
        header_text, host, secret_header,
    },
};

const HELP: &str = "give the server's headers as a JSON object in the variable HOST-headers; in a cluster, in a Secret \
    with the keys https-host and headers";

pub(crate) async fn list(url: &Url, context: &Context<'_>) -> Result<Listing> {
    let variable = format!("{}-headers", url.host_str().unwrap_or_default());
    let headers = context.env.object(&variable)?;
    let headers = headers.iter().map(|(name, value)| secret_header(name, value, &variable)).collect::<Result<_>>()?;
    let client = client::build(context.env, &context.settings, Trust::Default)?;
    let remote = Remote::new(client, url, Web { headers }, context.settings);

    let name = url.path().rsplit('/').next().unwrap_or_default();
    let response = probe(&remote, url, context).await?;
    let header = |name| header_text(response.headers(), name);
    if header(header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html")) {
        let host = host(response.url());
        return Err(Error::Protocol(format!("{host} answered with a web page, such as a sign-in form, not a model")));
    }
    // A weak tag does not promise the same bytes, so ranges cannot be joined on its word.
    let etag = header(header::ETAG).filter(|etag| !etag.starts_with("W/")).map(|etag| Version::ETag(etag.into()));
    let version = etag.or_else(|| header(header::LAST_MODIFIED).map(|date| Version::LastModified(date.into())));
    let (size, version) = match response.status() {
        StatusCode::PARTIAL_CONTENT => {
            (header(header::CONTENT_RANGE).and_then(|range| content_range(range).1), version)
        }
        _ => (response.content_length(), None),
    };

    let object = Object { path: RelativePath::new(name)?, url: url.clone(), size, version, checksum: None };
    // Download links often carry the real name at the end of their query.
    let archive = Format::of(name).or_else(|| Format::of(url.query()?));
    Ok(Listing { remote, objects: vec![object], archive })
}

/// Asks for the first byte, which shows the size and whether ranges work. A signed URL would refuse a HEAD.
async fn probe(remote: &Remote, url: &Url, context: &Context<'_>) -> Result<Response> {
    let mut backoff = Backoff::new(remote.settings.attempts, context.progress);
    loop {
        match remote.get(url, Some("bytes=0-0")).await {
            Ok(response) => return Ok(response),
            Err(failure) => backoff.wait(failure).await?,
        }
    }
}

struct Web {
    headers: HeaderMap,
}

#[async_trait]
impl Service for Web {
    async fn authorize(&self, _: &Url, headers: &mut HeaderMap) -> Result<()> {
        headers.extend(self.headers.clone());
        Ok(())
    }

    fn explain(&self, refusal: &Refusal) -> Error {
        match refusal.status {
            StatusCode::RANGE_NOT_SATISFIABLE => Error::Protocol("the file is empty, or has shrunk".into()),
            _ => refusal.by_status(HELP),
        }
    }
}
