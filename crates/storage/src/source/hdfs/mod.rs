//! `hdfs://` and `webhdfs://`. As in KServe, both mean WebHDFS, and the name node comes from a
//! Secret.

mod config;

use std::ops::Range;

use async_trait::async_trait;
use serde::Deserialize;
use url::Url;

use self::config::Config;
use super::{Context, child};
use crate::{
    Error, Progress, Result,
    engine::{Listing, Object, Version},
    net::{ErrorResponse, Plain, Remote, Request, Service, extend, host, secret_headers},
};

const HELP: &str =
    "check USER_PROXY, HEADERS and TLS_CERT in the HDFS Secret, and that they may read the path";

pub(crate) async fn list(path: &str, context: &Context<'_>) -> Result<Listing> {
    let config = Config::new(context.env)?;
    let client = config.client(context.env, &context.settings)?;
    let user = Vec::from_iter(config.0.get("USER_PROXY").map(|user| ("doas", user)));
    let mut listing = Err(Error::Empty);
    for node in config.name_nodes()? {
        let service = Hdfs(Plain {
            headers: secret_headers(&config.0, "HEADERS")?,
            help: HELP,
        });
        let remote = Remote::new(client.clone(), &node, service, context.settings);
        let api = extend(&node, ["webhdfs", "v1"], &user);
        listing = objects(
            &remote,
            &api,
            config.0.get("HDFS_ROOTPATH").unwrap_or("/"),
            path,
            context,
        )
        .await
        .map(|objects| Listing::unpacking_a_lone_archive(remote, objects));
        if !matches!(listing, Err(Error::Network(_))) {
            break;
        }
    }
    listing
}

async fn objects(
    remote: &Remote,
    api: &Url,
    root: &str,
    path: &str,
    context: &Context<'_>,
) -> Result<Vec<Object>> {
    // A path that starts with a slash ignores the root, and a root that does not is in the user's
    // home.
    let full = match (path.starts_with('/'), root.starts_with('/')) {
        (true, _) => path.to_owned(),
        (false, true) => format!("{root}/{path}"),
        (false, false) => {
            let url = extend(api, [""], &[("op", "GETHOMEDIRECTORY")]);
            format!(
                "{}/{root}/{path}",
                remote
                    .document(&url, context.progress)
                    .await?
                    .json::<Home>()?
                    .path
            )
        }
    };
    let at = |inside: &str, operation| {
        let segments = full
            .split('/')
            .chain(inside.split('/'))
            .filter(|segment| !segment.is_empty());
        extend(api, segments, &[("op", operation)])
    };
    let object = |name: &str, inside: &str, file: &Status| {
        Object::new(
            name,
            at(inside, "OPEN"),
            Some(file.length),
            Some(Version::Stamp(file.stamp())),
        )
    };

    let mut objects = Vec::new();
    let mut pending = vec![String::new()];
    while let Some(folder) = pending.pop() {
        let listed: Listed = remote
            .document(&at(&folder, "LISTSTATUS"), context.progress)
            .await?
            .json()?;
        let mut entries = listed.file_statuses.file_status;
        if folder.is_empty() {
            // The listing of a file is that file, with no name.
            if let [file] = entries.as_slice()
                && file.path_suffix.is_empty()
            {
                return Ok(vec![object(
                    full.rsplit('/').next().unwrap_or_default(),
                    "",
                    file,
                )?]);
            }
            entries = context.filter.select(entries, |entry| &entry.path_suffix)?;
        }
        for entry in entries {
            let path = child(&folder, &entry.path_suffix)?;
            match entry.r#type.as_str() {
                "DIRECTORY" => pending.push(path),
                _ => objects.push(object(&path, &path, &entry)?),
            }
        }
    }
    if objects.is_empty() {
        Err(Error::Empty)
    } else {
        Ok(objects)
    }
}

struct Hdfs(Plain);

#[async_trait]
impl Service for Hdfs {
    async fn authorize(&self, request: &mut Request) -> Result<()> {
        self.0.authorize(request).await
    }

    fn explain(&self, response: &ErrorResponse) -> Error {
        match response.code.as_str() {
            "StandbyException" => Error::Network(format!(
                "the name node {} is on standby",
                host(&response.url)
            )),
            _ => self.0.explain(response),
        }
    }

    fn narrow(&self, request: &mut Request, range: &Range<u64>) {
        let (offset, length) = (
            range.start.to_string(),
            (range.end - range.start).to_string(),
        );
        request.url = extend(
            &request.url,
            [],
            &[("offset", &offset), ("length", &length)],
        );
    }

    async fn stamp(
        &self,
        remote: &Remote,
        object: &Url,
        progress: &dyn Progress,
    ) -> Result<Option<String>> {
        let mut url = object.clone();
        url.set_query(
            object
                .query()
                .map(|query| query.replace("op=OPEN", "op=GETFILESTATUS"))
                .as_deref(),
        );
        Ok(Some(
            remote
                .document(&url, progress)
                .await?
                .json::<Described>()?
                .file_status
                .stamp(),
        ))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Home {
    path: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    file_statuses: Described<Vec<Status>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Described<T = Status> {
    file_status: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    r#type: String,
    path_suffix: String,
    length: u64,
    modification_time: u64,
}

impl Status {
    fn stamp(&self) -> String {
        format!("{} {}", self.modification_time, self.length)
    }
}
