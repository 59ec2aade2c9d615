//! `http://` and `https://`: one file, or one archive.

use std::time::Duration;

use http::{StatusCode, header};
use reqwest::Response;
use url::Url;

use super::Context;
use crate::{
    Error, Result,
    archive::Format,
    engine::{Content, Listing, Object, Version, content_range},
    net::{
        Plain, Remote, Request,
        client::{self, Trust},
        header_text, host, secret_headers,
    },
};

const HELP: &str = "give the server's headers as a JSON object in the variable HOST-headers; in a \
                    cluster, in a Secret with the keys https-host and headers";

pub(crate) async fn list(url: &Url, context: &Context<'_>) -> Result<Listing> {
    let headers = secret_headers(
        context.env,
        &format!("{}-headers", url.host_str().unwrap_or_default()),
    )?;
    let client = client::build(context.env, &context.settings, Trust::Default)?;
    let remote = Remote::new(
        client,
        url,
        Plain {
            headers,
            help: HELP,
        },
        context.settings,
    );

    let name = url.path().rsplit('/').next().unwrap_or_default();
    let mut response = probe(&remote, url, context).await?;
    if may_change_unseen(&response) {
        tokio::time::sleep(Duration::from_secs(1)).await;
        response = probe(&remote, url, context).await?;
    }
    let header = |name| header_text(response.headers(), name);
    if header(header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html")) {
        let host = host(response.url());
        return Err(Error::Protocol(format!(
            "{host} answered with a web page, such as a sign-in form, not a model"
        )));
    }
    // A weak tag does not promise the same bytes, so ranges cannot be joined on its word.
    let etag = header(header::ETAG)
        .filter(|etag| !etag.starts_with("W/"))
        .map(|etag| Version::ETag(etag.into()));
    let version = etag
        .or_else(|| header(header::LAST_MODIFIED).map(|date| Version::LastModified(date.into())));
    let tags = [header(header::ETAG), header(header::LAST_MODIFIED)];
    let unsplittable = tags
        .iter()
        .any(Option::is_some)
        .then(|| Version::Unsplittable(format!("{tags:?}")));
    let (size, version) = match response.status() {
        StatusCode::PARTIAL_CONTENT => (
            content_range(response.headers()).1,
            version.or(unsplittable),
        ),
        _ => (response.content_length(), unsplittable),
    };
    let version = version.filter(|_| !may_change_unseen(&response));

    // Download links often carry the real name at the end of their query.
    let content = Format::of(name)
        .or_else(|| Format::of(url.query()?))
        .map_or(Content::File, Content::Archive);
    Ok(Listing {
        remote,
        objects: vec![Object {
            content,
            ..Object::new(name, url.clone(), size, version)?
        }],
    })
}

/// `Last-Modified` counts seconds, so it would not show a second change within the present one.
fn may_change_unseen(response: &Response) -> bool {
    let header = |name| response.headers().get(name);
    header(header::ETAG).is_none()
        && header(header::DATE).is_some_and(|now| Some(now) == header(header::LAST_MODIFIED))
}

/// Asks for the first byte, which shows the size and whether ranges work. A signed URL would refuse
/// a HEAD.
async fn probe(remote: &Remote, url: &Url, context: &Context<'_>) -> Result<Response> {
    let whole = Request::get(url.clone());
    let first_byte = whole.clone().with(header::RANGE, "bytes=0-0");
    match remote
        .persist(context.progress, || remote.send(&first_byte))
        .await
    {
        // An empty file has no first byte.
        Err(Error::Protocol(_)) => {
            remote
                .persist(context.progress, || remote.send(&whole))
                .await
        }
        response => response,
    }
}
