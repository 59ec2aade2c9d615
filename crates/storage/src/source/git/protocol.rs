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
use gix_packetline::blocking_io::{StreamingPeekableIter, encode};
use gix_packetline::{BandRef, PacketLineRef};
use url::Url;

use crate::{
    Error, Progress, Result, blocking,
    destination::Destination,
    error::At,
    net::{AttemptError, Remote, Request, extend},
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

type Packets<R> = StreamingPeekableIter<R>;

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
    let mut packets = Packets::new(document.body.as_slice(), &[], false);
    let mut lines = std::iter::from_fn(|| {
        let packet = next(&mut packets).ok()?;
        Some(packet.as_slice().unwrap_or_default().to_vec())
    });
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
    /// Saves the server's response, which holds the commit without its history, in `file`. A retry
    /// starts again.
    pub async fn fetch(
        &self,
        remote: &Remote,
        file: &Path,
        to: &Destination,
        progress: &dyn Progress,
    ) -> Result<()> {
        let body = self.wants().at(file)?;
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
                .map_err(|error| AttemptError::transport(&request.url, error))?
            {
                let file = file.clone();
                blocking(to, move |_| (&file.0).write_all(&chunk).at(&file.1)).await?;
            }
            Ok(())
        };
        remote.persist(progress, attempt).await
    }

    fn wants(&self) -> io::Result<String> {
        let mut body = Vec::new();
        let want = format!("want {} {}", self.commit, self.capabilities.join(" "));
        encode::text_to_write(want.as_bytes(), &mut body)?;
        if self.capabilities.contains(&"shallow") {
            encode::text_to_write(b"deepen 1", &mut body)?;
        }
        encode::flush_to_write(&mut body)?;
        encode::text_to_write(b"done", &mut body)?;
        String::from_utf8(body).map_err(io::Error::other)
    }

    /// The pack within the response that [`Self::fetch`] saved.
    pub fn pack<'a>(&self, response: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let mut packets = Packets::new(response, &[], false);
        loop {
            match next(&mut packets)?.as_slice().unwrap_or_default() {
                [b'N', b'A', b'K', ..] => break,
                [b'E', b'R', b'R', ..] => {
                    return Err(io::Error::other("the server refused the commit"));
                }
                _ => {}
            }
        }
        if !self.capabilities.contains(&"side-band-64k") {
            return Ok(Box::new(packets.into_inner()));
        }
        let data = io::Cursor::default();
        Ok(Box::new(DataBand { packets, data }))
    }
}

fn next<R: Read>(packets: &mut Packets<R>) -> io::Result<PacketLineRef<'_>> {
    let packet = packets.read_line().ok_or(io::ErrorKind::UnexpectedEof)??;
    // The decoder's message quotes what the server sent, which could be anything.
    packet.map_err(|_| io::Error::other("a packet has no valid length"))
}

/// Reads the pack out of the side bands. The library's reader for this borrows its packets, and
/// reports a server's failure as an interruption by the user.
struct DataBand<R> {
    packets: Packets<R>,
    data: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for DataBand<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.data.fill_buf()?.is_empty() && !self.packets.inner_mut().fill_buf()?.is_empty() {
            match next(&mut self.packets)?.decode_band() {
                Ok(BandRef::Data(data)) => self.data = io::Cursor::new(data.to_vec()),
                Ok(BandRef::Error(_)) => {
                    return Err(io::Error::other(
                        "the server failed while it sent the commit",
                    ));
                }
                // Progress, or the flush at the end.
                _ => {}
            }
        }
        self.data.read(buffer)
    }
}
