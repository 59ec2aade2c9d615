//! `hf://`: the Hugging Face Hub, or a mirror of it.

use std::collections::HashSet;

use async_trait::async_trait;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use serde::Deserialize;

use super::Context;
use crate::{
    Error, Result,
    engine::{Algorithm, Checksum, Listing, Object, Version},
    net::{
        Refusal, Remote, Request, Service,
        client::{self, Trust},
        endpoint, extend, header_text, not_a_listing, secret_header,
    },
};

const HELP: &str = "check the model's name; for a private model, set HF_TOKEN to a token that may read it";

pub(crate) async fn list(repo: &str, revision: &str, context: &Context<'_>) -> Result<Listing> {
    let env = context.env;
    let hub = endpoint("HF_ENDPOINT", env.get("HF_ENDPOINT").unwrap_or("https://huggingface.co"))?;
    let token = env.first(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]);
    let token =
        token.map(|token| secret_header("authorization", &format!("Bearer {token}"), "HF_TOKEN")).transpose()?;
    let service = Hub { repo: repo.to_owned(), revision: revision.to_owned(), token };
    let remote = Remote::new(client::build(env, &context.settings, Trust::Default)?, &hub, service, context.settings);

    // A branch can move during a long pull, so all that follows names the commit.
    let api = extend(&hub, ["api", "models"].into_iter().chain(repo.split('/')), &[]);
    let Commit { sha } = remote.document(&extend(&api, ["revision", revision], &[]), context.progress).await?.json()?;

    let mut files = Vec::new();
    let mut visited = HashSet::new();
    let mut next = Some(extend(&api, ["tree", &sha], &[("recursive", "true")]));
    while let Some(url) = next {
        if !visited.insert(url.clone()) {
            return Err(not_a_listing(&url));
        }
        let page = remote.document(&url, context.progress).await?;
        files.extend(page.json::<Vec<Node>>()?.into_iter().filter(|node| node.r#type == "file"));
        next = next_page(&page.headers).map(|link| url.join(link).map_err(|_| not_a_listing(&url))).transpose()?;
    }

    let base = extend(&hub, repo.split('/').chain(["resolve", &sha]), &[]);
    let objects = context.filter.select(files, |file| &file.path)?.into_iter().map(|file| {
        let url = extend(&base, file.path.split('/'), &[]);
        Ok(Object { checksum: file.checksum(), ..Object::new(&file.path, url, file.size, Some(Version::Pinned))? })
    });
    Ok(Listing { remote, objects: objects.collect::<Result<_>>()? })
}

/// The target of `Link: <URL>; rel="next"`.
fn next_page(headers: &HeaderMap) -> Option<&str> {
    let mut links = header_text(headers, header::LINK)?.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.replace('"', "").contains("rel=next")).map(|(url, _)| url)
}

struct Hub {
    repo: String,
    revision: String,
    token: Option<(HeaderName, HeaderValue)>,
}

#[async_trait]
impl Service for Hub {
    async fn authorize(&self, request: &mut Request) -> Result<()> {
        request.headers.extend(self.token.clone());
        Ok(())
    }

    fn explain(&self, refusal: &Refusal) -> Error {
        let Self { repo, revision, .. } = self;
        match refusal.code.as_str() {
            "GatedRepo" => Error::Gated(repo.clone()),
            "RevisionNotFound" => Error::NotFound(format!("the revision {revision:?} of {repo}")),
            // The Hub does not tell a stranger whether a private model exists.
            code if code == "RepoNotFound" || refusal.status == StatusCode::UNAUTHORIZED => {
                Error::Denied { reason: format!("the model {repo} does not exist, or is private"), help: HELP }
            }
            _ => refusal.by_status(HELP),
        }
    }
}

#[derive(Deserialize)]
struct Commit {
    sha: String,
}

#[derive(Deserialize)]
struct Node {
    r#type: String,
    path: String,
    size: Option<u64>,
    oid: Option<String>,
    lfs: Option<Lfs>,
}

#[derive(Deserialize)]
struct Lfs {
    oid: String,
}

impl Node {
    /// A gated model's listing has asterisks in place of its digests.
    fn checksum(&self) -> Option<Checksum> {
        match &self.lfs {
            Some(Lfs { oid }) => Checksum::from_hex(Algorithm::Sha256, oid),
            None => Checksum::from_hex(Algorithm::GitBlob, self.oid.as_ref()?),
        }
    }
}
