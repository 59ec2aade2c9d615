//! `modelscope://`: the ModelScope hub, or a mirror of it.

use http::HeaderMap;
use salver_api::env as vars;
use serde::Deserialize;
use url::Url;

use super::{Context, select};
use crate::{
    Error, Result,
    checksum::{Algorithm, Checksum},
    engine::{Listing, Object, Version},
    net::{
        Plain, Remote,
        client::{self, Trust},
        endpoint, extend, not_a_listing, secret_header,
    },
    uri::Repo,
};

const TOKEN: &str = vars::MODELSCOPE_API_TOKEN;
const HELP: &str = "check the model's name; for a private model, set MODELSCOPE_API_TOKEN to a \
                    token that may read it";
/// A listing has no pages. It ends, without a word, at this many entries.
const MAX_ENTRIES: usize = 3000;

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
        vars::MODELSCOPE_ENDPOINT,
        env.get(vars::MODELSCOPE_ENDPOINT)
            .unwrap_or("https://modelscope.cn"),
    )?;
    let mut headers = HeaderMap::new();
    if let Some(token) = env.get(TOKEN) {
        // Some of its routes read the one, and some the other.
        headers.extend([
            secret_header("authorization", &format!("Bearer {token}"), TOKEN)?,
            secret_header("cookie", &format!("m_session_id={token}"), TOKEN)?,
        ]);
    }
    let client = client::build(env, &context.settings, Trust::Default)?;
    let remote = Remote::new(
        client,
        &hub,
        Plain {
            headers,
            help: HELP,
        },
        context.settings,
    );
    let route = ["api", "v1", "models"]
        .into_iter()
        .chain(repo.split('/'))
        .chain(["repo"]);
    let base = extend(&hub, route, &[("Revision", revision)]);

    let files = files(&remote, &base, context)
        .await
        .map_err(|error| match error {
            Error::NotFound(_) => {
                Error::NotFound(format!("the model {repo}, or its revision {revision:?},"))
            }
            other => other,
        })?;
    let objects = select(files, |file| &file.path, path, &context.filter)?
        .into_iter()
        .map(|(name, file)| {
            let url = extend(&base, [], &[("FilePath", &file.path)]);
            // A branch can move during the pull. Only the digest would show it, so without one a
            // file is not split.
            let checksum = file
                .sha256
                .and_then(|digest| Checksum::from_hex(Algorithm::Sha256, &digest));
            let version = checksum
                .as_ref()
                .filter(|_| context.settings.verify)
                .map(|_| Version::Pinned);
            Ok(Object {
                checksum,
                redirects: true,
                ..Object::new(&name, url, file.size, version)?
            })
        });
    Ok(Listing {
        objects: objects.collect::<Result<_>>()?,
        remote,
    })
}

/// Lists a folder at once if it fits one response, and else a level at a time.
async fn files(remote: &Remote, base: &Url, context: &Context<'_>) -> Result<Vec<Node>> {
    let mut files = Vec::new();
    let mut pending = vec![(String::new(), "True")];
    while let Some((root, recursive)) = pending.pop() {
        let mut query = vec![("Recursive", recursive)];
        query.extend((!root.is_empty()).then_some(("Root", root.as_str())));
        let url = extend(base, ["files"], &query);
        let nodes = remote
            .document(&url, context.progress)
            .await?
            .json::<ListResponse>()?
            .data
            .files
            .unwrap_or_default();
        match (nodes.len() >= MAX_ENTRIES, recursive) {
            (true, "True") => pending.push((root, "False")),
            (true, _) => {
                return Err(Error::Protocol(format!(
                    "ModelScope lists only {MAX_ENTRIES} entries of {root:?}"
                )));
            }
            (false, _) => {
                for node in nodes {
                    if node.r#type != "tree" {
                        files.push(node);
                    } else if recursive == "False" {
                        if node.path.len() <= root.len() {
                            return Err(not_a_listing(&url));
                        }
                        pending.push((node.path, "True"));
                    }
                }
            }
        }
    }
    Ok(files)
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListResponse {
    data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Data {
    files: Option<Vec<Node>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Node {
    r#type: String,
    path: String,
    size: Option<u64>,
    sha256: Option<String>,
}
