//! Each store's way to take an object in parts. The object exists only once it is whole.
//!
//! object_store has these protocols too, but behind clients of its own. [`Remote`] has the endpoints,
//! credentials and retries of a pull, and keeps a server's words, which may echo secrets, out of errors.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http::{HeaderValue, Method, header};
use quick_xml::escape::escape;
use serde::Deserialize;
use url::Url;

use super::{file::Part, with_body};
use crate::{
    Error, Result, Silent,
    net::{Document, Remote, Request, code_in, extend, header_text, host},
};

const PARTS_AT_ONCE: usize = 4;

pub(super) struct Multipart<'a> {
    pub remote: &'a Remote,
    /// The object's, or for GCS where a resumable upload of it begins.
    pub url: Url,
    pub size: u64,
    /// Gets the size of each part that has arrived.
    pub sent: &'a dyn Fn(u64),
}

impl Multipart<'_> {
    pub async fn to_s3(&self, parts: impl Stream<Item = Result<Part>>) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Begun {
            upload_id: String,
        }

        let begin = extend(&self.url, [], &[("uploads", "")]);
        let begun: Begun = self.send(Method::POST, begin, "").await?.xml()?;
        let upload = extend(&self.url, [], &[("uploadId", &begun.upload_id)]);
        let outcome = self.fill_s3(&upload, parts).await;
        if outcome.is_err() {
            // S3 would keep the parts, and bill for them.
            let _ = self.send(Method::DELETE, upload, "").await;
        }
        outcome
    }

    async fn fill_s3(&self, upload: &Url, parts: impl Stream<Item = Result<Part>>) -> Result<()> {
        let put = async |part: Part| {
            let number = part.number.to_string();
            let url = extend(upload, [], &[("partNumber", &number)]);
            let response = self.put_part(url, part).await?;
            let etag = escape(self.header(&response, header::ETAG)?);
            Ok(format!(
                "<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>"
            ))
        };
        let parts = parts.map_ok(put).try_buffered(PARTS_AT_ONCE);
        let list: String = parts.try_collect().await?;
        let list = format!("<CompleteMultipartUpload>{list}</CompleteMultipartUpload>");
        let response = self.send(Method::POST, upload.clone(), list).await?;
        // S3 sends its 200 before it joins the parts.
        match code_in(&String::from_utf8_lossy(&response.body)) {
            Some(code) => Err(self.fault(&format!("could not join the parts ({code})"))),
            None => Ok(()),
        }
    }

    pub async fn to_azure(&self, parts: impl Stream<Item = Result<Part>>) -> Result<()> {
        // All uploads of a blob share one set of blocks.
        let upload = fastrand::u64(..);
        let put = async |part: Part| {
            let id = STANDARD.encode(format!("{upload:016x}{:05}", part.number));
            let url = extend(&self.url, [], &[("comp", "block"), ("blockid", &id)]);
            self.put_part(url, part).await?;
            Ok(format!("<Latest>{id}</Latest>"))
        };
        let parts = parts.map_ok(put).try_buffered(PARTS_AT_ONCE);
        let list: String = parts.try_collect().await?;
        let list =
            format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{list}</BlockList>"#);
        let url = extend(&self.url, [], &[("comp", "blocklist")]);
        self.send(Method::PUT, url, list).await.map(drop)
    }

    /// GCS takes the parts in order, and the last completes the object.
    pub async fn to_gcs(&self, parts: impl Stream<Item = Result<Part>>) -> Result<()> {
        let begin = Request::post(self.url.clone(), "application/json", "{}");
        let begun = self.remote.exchange(&begin, &Silent).await?;
        let session = Url::parse(self.header(&begun, header::LOCATION)?)
            .map_err(|_| self.fault("named no valid place for the upload"))?;
        let put = async |part: Part| {
            let (mut stored, end) = (part.offset, part.offset + part.content.len() as u64);
            while stored < end {
                let rest = part.content.slice((stored - part.offset) as usize..);
                let further = self.append_to_gcs(&session, stored, rest).await?;
                if further <= stored {
                    return Err(self.fault("stored none of a part"));
                }
                stored = further;
            }
            (self.sent)(end - part.offset);
            Ok(())
        };
        parts.try_for_each(put).await
    }

    /// Gives how much of the object GCS has, which may be less than it was sent.
    async fn append_to_gcs(&self, session: &Url, offset: u64, content: Bytes) -> Result<u64> {
        let end = offset + content.len() as u64;
        let range = format!("bytes {offset}-{}/{}", end - 1, self.size);
        let mut request = with_body(Method::PUT, session.clone(), content);
        let range = HeaderValue::try_from(range).expect("digits are valid in a header");
        request.headers.insert(header::CONTENT_RANGE, range);
        let response = self.remote.exchange(&request, &Silent).await?;
        if response.status.is_success() {
            return Ok(self.size);
        }
        let last = header_text(&response.headers, header::RANGE)
            .and_then(|range| range.strip_prefix("bytes=0-")?.parse::<u64>().ok());
        Ok(last.map_or(0, |last| last.saturating_add(1)))
    }

    async fn put_part(&self, url: Url, part: Part) -> Result<Document> {
        let size = part.content.len() as u64;
        let response = self.send(Method::PUT, url, part.content).await?;
        (self.sent)(size);
        Ok(response)
    }

    async fn send(&self, method: Method, url: Url, body: impl Into<Bytes>) -> Result<Document> {
        let request = with_body(method, url, body.into());
        self.remote.exchange(&request, &Silent).await
    }

    fn header<'a>(&self, response: &'a Document, name: header::HeaderName) -> Result<&'a str> {
        header_text(&response.headers, &name)
            .ok_or_else(|| self.fault(&format!("responded with no header {name}")))
    }

    fn fault(&self, what: &str) -> Error {
        Error::Protocol(format!("{} {what}", host(&self.url)))
    }
}
