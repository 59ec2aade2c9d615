//! Git's smart HTTP protocol, as far as a clone of one commit needs it.
//!
//! It runs over our own client, so that certificates, proxies, redirects and retries are as for
//! every other source.

use std::{
    fs::File,
    io::{self, BufRead, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use gix_hash::ObjectId;
use url::Url;

use crate::{
    Error, Progress, Result, blocking,
    destination::Destination,
    error::At,
    net::{Failure, Remote, Request, extend},
    redact,
};

/// Those that we use, if the server has them. Azure DevOps insists on `multi_ack`.
const CAPABILITIES: [&str; 5] = [
    "multi_ack",
    "side-band-64k",
    "ofs-delta",
    "shallow",
    "no-progress",
];

/// The tip of a repository's default branch.
pub(super) struct Head {
    /// The repository, after any redirect.
    pub url: Url,
    pub commit: ObjectId,
    capabilities: Vec<&'static str>,
}

pub(super) async fn head(
    remote: &Remote,
    repository: &Url,
    progress: &dyn Progress,
) -> Result<Head> {
    let refs = extend(
        repository,
        ["info", "refs"],
        &[("service", "git-upload-pack")],
    );
    let document = remote.document(&refs, progress).await?;
    let not_git = || {
        Error::Protocol(format!(
            "{} is not a git repository",
            redact(repository.as_str())
        ))
    };

    // The first reference is HEAD, and carries the capabilities.
    let mut body = document.body.as_slice();
    let mut lines = std::iter::from_fn(|| packet(&mut body).ok());
    lines
        .next()
        .filter(|line| line.starts_with(b"# service=git-upload-pack"))
        .ok_or_else(not_git)?;
    let first = lines.find(|line| line.contains(&0)).ok_or(Error::Empty)?;
    let first = String::from_utf8_lossy(&first);
    let (reference, offered) = first.split_once('\0').ok_or_else(not_git)?;
    let offered: Vec<_> = offered.split_whitespace().collect();
    if offered.contains(&"object-format=sha256") {
        return Err(Error::Unsupported {
            what: "a git repository with SHA-256 names",
            help: "use one with SHA-1 names",
        });
    }
    let commit = reference.strip_suffix(" HEAD").ok_or(Error::Empty)?;
    let commit = ObjectId::from_hex(commit.as_bytes()).map_err(|_| not_git())?;

    let mut url = document.url.clone();
    url.set_path(
        document
            .url
            .path()
            .strip_suffix("/info/refs")
            .ok_or_else(not_git)?,
    );
    url.set_query(repository.query());
    Ok(Head {
        url,
        commit,
        capabilities: CAPABILITIES
            .into_iter()
            .filter(|ours| offered.contains(ours))
            .collect(),
    })
}

impl Head {
    /// Saves the server's answer, which holds the commit without its history, in `file`. A retry
    /// starts again.
    pub async fn fetch(
        &self,
        remote: &Remote,
        file: &Path,
        to: &Destination,
        progress: &dyn Progress,
    ) -> Result<()> {
        let line = |text: String| format!("{:04x}{text}\n", text.len() + 5);
        let want = line(format!(
            "want {} {}",
            self.commit,
            self.capabilities.join(" ")
        ));
        let depth = if self.capabilities.contains(&"shallow") {
            line("deepen 1".into())
        } else {
            String::new()
        };
        let body = format!("{want}{depth}0000{}", line("done".into()));
        let url = extend(&self.url, ["git-upload-pack"], &[]);
        let request = Request::post(url, "application/x-git-upload-pack-request", body)
            .with(http::header::ACCEPT, "application/x-git-upload-pack-result");

        let attempt = || async {
            let mut response = remote.send(&request).await?;
            let path = PathBuf::from(file);
            let file = blocking(to, move |_| {
                File::create(&path)
                    .at(&path)
                    .map(|file| Arc::new((file, path)))
            })
            .await?;
            while let Some(chunk) = response
                .chunk()
                .await
                .map_err(|error| Failure::transport(&request.url, error))?
            {
                let file = file.clone();
                blocking(to, move |_| (&file.0).write_all(&chunk).at(&file.1)).await?;
            }
            Ok(())
        };
        remote.persist(progress, attempt).await
    }

    /// The pack within the answer that [`Self::fetch`] saved.
    pub fn pack<'a>(&self, mut answer: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        loop {
            match packet(&mut answer)?.as_slice() {
                [b'N', b'A', b'K', ..] => break,
                [b'E', b'R', b'R', ..] => {
                    return Err(io::Error::other("the server refused the commit"));
                }
                _ => {}
            }
        }
        if !self.capabilities.contains(&"side-band-64k") {
            return Ok(Box::new(answer));
        }
        Ok(Box::new(SideBand {
            answer,
            data: io::Cursor::default(),
        }))
    }
}

/// Reads four hexadecimal digits of length, and then the rest. The packet that ends a section is
/// empty.
fn packet(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut digits = [0; 4];
    reader.read_exact(&mut digits)?;
    let length = str::from_utf8(&digits)
        .ok()
        .and_then(|digits| u16::from_str_radix(digits, 16).ok());
    let mut data = vec![
        0;
        length
            .ok_or_else(|| io::Error::other("a packet has no length"))?
            .saturating_sub(4)
            .into()
    ];
    reader.read_exact(&mut data).map(|()| data)
}

/// Picks the pack out of packets whose first byte says what they hold: 1 data, 2 progress, 3 a
/// failure.
struct SideBand<R> {
    answer: R,
    data: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for SideBand<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.data.fill_buf()?.is_empty() && !self.answer.fill_buf()?.is_empty() {
            let packet = packet(&mut self.answer)?;
            match packet.first() {
                Some(1) => {
                    self.data = io::Cursor::new(packet);
                    self.data.set_position(1);
                }
                Some(3) => {
                    return Err(io::Error::other(
                        "the server failed while it sent the commit",
                    ));
                }
                _ => {}
            }
        }
        self.data.read(buffer)
    }
}
