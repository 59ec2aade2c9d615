//! Checks a file against its checksum while the rest of it is still arriving.

use std::{collections::BTreeMap, fs::File, ops::Range};

use http::Method;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{Download, Engine, Object, range};
use crate::{Error, Result, blocking, checksum::Checksum, destination::Destination, net::Request};

impl Engine<'_> {
    /// Reads back each of the `finished` parts as soon as all before it are there, and so mostly
    /// from the page cache.
    pub(super) async fn verify(
        &self,
        download: &Download,
        mut finished: UnboundedReceiver<Range<u64>>,
    ) -> Result<()> {
        let Some(checksum) = self.checksum(&download.object).await? else {
            return Ok(());
        };
        let mut check = checksum.start(download.object.size.unwrap_or_default());
        let (mut position, mut waiting) = (0, BTreeMap::new());
        while let Some(part) = finished.recv().await {
            waiting.insert(part.start, part.end);
            while let Some(end) = waiting.remove(&position) {
                let partial = download.partial.clone();
                let read =
                    move |_: &_| partial.read_into(&mut check, position..end).map(|()| check);
                check = blocking(self.destination, read).await?;
                position = end;
            }
        }
        if check.passes() {
            return Ok(());
        }
        let partial = download.partial.clone();
        blocking(self.destination, move |_| partial.discard()).await?;
        Err(mismatch(&download.object))
    }

    /// The checksum from the listing, or else from the object's headers, where a response to a
    /// range lacks it.
    async fn checksum(&self, object: &Object) -> Result<Option<Checksum>> {
        if object.checksum.is_some() || !self.remote.service.has_checksums_in_headers() {
            return Ok(object.checksum.clone());
        }
        let request = Request {
            method: Method::HEAD,
            ..object.request()
        };
        match self
            .remote
            .persist(self.progress, || self.remote.send(&request))
            .await
        {
            Ok(response) if range::is_same_version(object, response.headers()) => {
                Ok(self.remote.service.checksum(response.headers()))
            }
            Ok(_) => Err(range::changed(object)),
            // A policy can allow an object to be read but not its checksum, and a gateway can lack
            // HEAD.
            Err(Error::Denied { reason, .. } | Error::Protocol(reason)) => {
                self.progress.note(&format!(
                    "Cannot get the checksum of {:?}: {reason}",
                    object.path.as_str()
                ));
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

/// Whether the object already stands under its name: an earlier pull put it there, or its digest
/// says so. It blocks.
pub(super) fn is_in_place(object: &Object, destination: &Destination) -> Result<bool> {
    if destination.has_kept(&object.path) {
        return Ok(true);
    }
    let target = destination.root().join(object.path.as_str());
    let (Some(size), Some(digest)) = (object.size, object.digest()) else {
        return Ok(false);
    };
    let mut check = digest.start(size);
    let matches = target
        .symlink_metadata()
        .is_ok_and(|file| file.is_file() && file.len() == size)
        && File::open(&target)
            .and_then(|file| check.read(&file, 0..size))
            .is_ok()
        && check.passes();
    if matches {
        destination
            .adopt(&object.path, object.revision())
            .map(|()| true)
    } else {
        Ok(false)
    }
}

pub(super) fn mismatch(object: &Object) -> Error {
    Error::Checksum(object.path.as_str().to_owned())
}
