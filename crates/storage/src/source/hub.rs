//! `hf://`: the Hugging Face Hub, or a mirror of it.

use std::{collections::HashSet, fs};

use async_trait::async_trait;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use salver_api::env as vars;
use serde::Deserialize;

use super::{Context, select};
use crate::{
    Env, Error, Result,
    checksum::{Algorithm, Checksum},
    engine::{Listing, Object, Version},
    net::{
        ErrorResponse, Remote, Request, Service,
        client::{self, Trust},
        endpoint, extend, header_text, not_a_listing, secret_header,
    },
    uri::Repo,
};

const HELP: &str = "check the model's name; for a private model, set HF_TOKEN to a token that may \
                    read it, or run `hf auth login`";

pub(crate) async fn list(
    Repo {
        name: repo,
        revision,
        path,
    }: &Repo,
    context: &Context<'_>,
) -> Result<Listing> {
    let env = context.env;
    let hub = endpoint(
        vars::HF_ENDPOINT,
        env.get(vars::HF_ENDPOINT)
            .unwrap_or("https://huggingface.co"),
    )?;
    let token = token(env)
        .map(|token| secret_header("authorization", &format!("Bearer {token}"), vars::HF_TOKEN))
        .transpose()?;
    let service = Hub {
        repo: repo.to_owned(),
        revision: revision.to_owned(),
        token,
    };
    let remote = Remote::new(
        client::build(env, &context.settings, Trust::Default)?,
        &hub,
        service,
        context.settings,
    );

    // A branch can move during a long pull, so all that follows names the commit.
    let api = extend(
        &hub,
        ["api", "models"].into_iter().chain(repo.split('/')),
        &[],
    );
    let Commit { sha } = remote
        .document(&extend(&api, ["revision", revision], &[]), context.progress)
        .await?
        .json()?;

    let mut files = Vec::new();
    let mut visited = HashSet::new();
    let mut next = Some(extend(&api, ["tree", &sha], &[("recursive", "true")]));
    while let Some(url) = next {
        if !visited.insert(url.clone()) {
            return Err(not_a_listing(&url));
        }
        let page = remote.document(&url, context.progress).await?;
        files.extend(
            page.json::<Vec<Node>>()?
                .into_iter()
                .filter(|node| node.r#type == "file"),
        );
        next = next_page(&page.headers)
            .map(|link| url.join(link).map_err(|_| not_a_listing(&url)))
            .transpose()?;
    }

    let base = extend(&hub, repo.split('/').chain(["resolve", &sha]), &[]);
    let objects = select(files, |file| &file.path, path, &context.filter)?
        .into_iter()
        .map(|(name, file)| {
            let url = extend(&base, file.path.split('/'), &[]);
            let object = Object::new(&name, url, file.size, Some(Version::Pinned))?;
            Ok(Object {
                checksum: file.checksum(),
                redirects: true,
                ..object
            })
        });
    Ok(Listing {
        remote,
        objects: objects.collect::<Result<_>>()?,
    })
}

/// From a variable, or else from the file that `hf auth login` leaves.
fn token(env: &Env) -> Option<String> {
    if let Some(token) = env.first(&[vars::HF_TOKEN, vars::HUGGING_FACE_HUB_TOKEN]) {
        return Some(token.to_owned());
    }
    let cache = || {
        Some(
            env.path(vars::XDG_CACHE_HOME)
                .or_else(|| env.in_home(".cache"))?
                .join("huggingface"),
        )
    };
    let usual = || Some(env.path(vars::HF_HOME).or_else(cache)?.join("token"));
    let file = env
        .path(vars::HF_TOKEN_PATH)
        .or_else(usual)
        .filter(|_| !env.is_true(vars::HF_HUB_DISABLE_IMPLICIT_TOKEN));
    let token = file.and_then(|file| fs::read_to_string(file).ok());
    token
        .map(|token| token.trim().to_owned())
        .filter(|token| !token.is_empty())
}

/// The target of `Link: <URL>; rel="next"`.
fn next_page(headers: &HeaderMap) -> Option<&str> {
    let mut links = header_text(headers, header::LINK)?
        .split('<')
        .filter_map(|link| link.split_once('>'));
    links
        .find(|(_, parameters)| parameters.replace('"', "").contains("rel=next"))
        .map(|(url, _)| url)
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

    fn explain(&self, response: &ErrorResponse) -> Error {
        let Self { repo, revision, .. } = self;
        match response.code.as_str() {
            "GatedRepo" => Error::Gated(repo.clone()),
            "RevisionNotFound" => Error::NotFound(format!("the revision {revision:?} of {repo}")),
            // The Hub does not tell a stranger whether a private model exists.
            code if code == "RepoNotFound" || response.status == StatusCode::UNAUTHORIZED => {
                Error::Denied {
                    reason: format!("the model {repo} does not exist, or is private"),
                    help: HELP,
                }
            }
            _ => response.by_status(HELP),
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
