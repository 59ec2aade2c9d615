//! Copies a local model to a bucket. Its folder there is named after its content, so no upload
//! changes a model that is in use, and a changed model changes its service.

use std::cell::Cell;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use salver_call::Error;
use salver_scaffold::Model;
use salver_storage::{Env, Folder, LocalFile, Store, redact};
use sha2::{Digest, Sha256};

use crate::files;

/// Up to this size, a file's time goes on the round trip.
const SMALL_FILE: u64 = 4 << 20;
const SMALL_FILES_AT_ONCE: usize = 16;

/// Whether pods cannot read it.
pub fn is_local(source: &str) -> bool {
    source.starts_with("file://") || !source.contains("://")
}

pub struct Upload {
    /// The model's, once it is there.
    pub uri: String,
    pub bytes: u64,
    folder: Folder,
    files: Vec<(String, LocalFile)>,
}

impl Upload {
    /// Reads each file once, and sends nothing. `model` then has the names that its files will have.
    /// `reading` gets each name in turn.
    pub fn prepare(
        source: &str,
        to: &str,
        model: &mut Model,
        env: &Env,
        reading: impl Fn(&str),
    ) -> Result<Self, Error> {
        let unusable = |cause: String| {
            Error::at(redact(to), cause).help("give --to s3://BUCKET/FOLDER, gs://BUCKET/FOLDER, or https://ACCOUNT.blob.core.windows.net/CONTAINER/FOLDER")
        };
        let open = |uri: &str| {
            let (store, path) =
                store(uri).ok_or_else(|| unusable("Salver cannot write there".to_owned()))?;
            Folder::new(store, path, env.clone()).map_err(|it| unusable(it.to_string()))
        };
        let unversioned = format!("{}/{}", to.trim_end_matches('/'), model.name);
        // A mistake in it should not wait until every file has been read.
        open(&unversioned)?;
        let source = Path::new(source.strip_prefix("file://").unwrap_or(source));
        let mut paths = files::list(source)?;
        if let Some((old, new)) = model.rename_weights()
            && let Some((name, _)) = paths.iter_mut().find(|(name, _)| *name == old)
        {
            *name = new;
        }
        paths.sort();
        if paths.is_empty() {
            return Err(Error::at(source.display(), "it has no file"));
        }
        let (mut files, mut digest) = (Vec::new(), Sha256::new());
        for (name, path) in paths {
            reading(&name);
            let file = LocalFile::read(&path).map_err(Error::new)?;
            digest.update(format!("{name}\0"));
            digest.update(file.sha256());
            files.push((name, file));
        }
        let uri = format!("{unversioned}-{:.12}", hex::encode(digest.finalize()));
        let folder = open(&uri)?;
        Ok(Self {
            bytes: files.iter().map(|(_, file)| file.size()).sum(),
            folder: folder.patient(),
            uri,
            files,
        })
    }

    pub fn files(&self) -> usize {
        self.files.len()
    }

    /// `progress` gets the name of the file that is being sent, and the bytes of all so far.
    pub async fn send(&self, progress: impl Fn(&str, u64)) -> Result<(), Error> {
        let total = Cell::new(0);
        let send = async |(name, file): &(String, LocalFile)| {
            let sent = |bytes| {
                total.set(total.get() + bytes);
                progress(name, total.get());
            };
            sent(0);
            let put = self.folder.put_file(name, file, &sent).await;
            put.map_err(|error| self.explain(name, &error))
        };
        let (small, large): (Vec<_>, Vec<_>) =
            (self.files.iter()).partition(|(_, file)| file.size() <= SMALL_FILE);
        for (files, at_once) in [(small, SMALL_FILES_AT_ONCE), (large, 1)] {
            stream::iter(files)
                .map(Ok)
                .try_for_each_concurrent(at_once, &send)
                .await?;
        }
        Ok(())
    }

    fn explain(&self, name: &str, error: &salver_storage::Error) -> Error {
        let help = match error {
            salver_storage::Error::Edited(_) => "deploy again once nothing writes to the model",
            _ => "check that the bucket exists, and that this shell has credentials to write to it",
        };
        Error::new(format!("cannot upload {name} to {}: {error}", self.uri)).help(help)
    }
}

fn store(uri: &str) -> Option<(Store, &str)> {
    match uri
        .split_once("://")
        .filter(|_| !uri.contains(['?', '#', '@']))?
    {
        ("s3", path) => Some((Store::S3, path)),
        ("gs", path) => Some((Store::Gcs, path)),
        ("https", rest) => {
            let (host, path) = rest.split_once('/')?;
            let is_blob = host.ends_with(".blob.core.windows.net") && path.contains('/');
            let host = Some(host.to_owned());
            is_blob.then_some((Store::Azure { host }, path))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn weights_get_their_usual_name_and_no_hidden_or_changed_file_is_sent() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        for name in [".env", "iris.joblib"] {
            fs::write(path(name), "one").unwrap();
        }
        let env = Env::from_iter([
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
            ("AWS_ACCESS_KEY_ID", "a"),
            ("AWS_SECRET_ACCESS_KEY", "b"),
        ]);
        let source = folder.path().to_str().unwrap();
        let mut model = Model::inspect(source, &Default::default(), &env)
            .await
            .unwrap();
        let warns = |it: &Model| {
            it.cluster_gaps(Some("kserve-mlserver"))
                .concat()
                .contains("rename")
        };
        assert!(warns(&model));
        let upload = Upload::prepare(source, "s3://a", &mut model, &env, |_| ()).unwrap();
        assert_eq!(
            (upload.files(), &*upload.files[0].0, warns(&model)),
            (1, "model.joblib", false)
        );
        fs::write(path("iris.joblib"), "two").unwrap();
        let error = upload.send(|_, _| ()).await.unwrap_err();
        assert!(
            error.message.contains("changed during the upload"),
            "{error}"
        );
    }
}
