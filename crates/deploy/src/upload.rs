//! Copies a local model to a bucket. Its folder there is named after its content, so no upload
//! changes a model that is in use, and a changed model changes its service.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use salver_call::Error;
use salver_scaffold::Model;
use salver_storage::{Env, Folder, Store, redact};
use sha2::{Digest, Sha256};

/// What S3 and Azure take in one request.
const LARGEST_FILE: u64 = 5000 << 20;
const DEEPEST_FOLDER: usize = 32;

/// Whether pods cannot read it.
pub fn is_local(source: &str) -> bool {
    source.starts_with("file://") || !source.contains("://")
}

pub struct Upload {
    /// The model's, once it is there.
    pub uri: String,
    pub bytes: u64,
    folder: Folder,
    files: Vec<LocalFile>,
}

struct LocalFile {
    name: String,
    path: PathBuf,
    size: u64,
    digest: [u8; 32],
}

impl Upload {
    /// Reads each file once, and sends nothing. `model` then has the names that its files will have.
    pub fn prepare(source: &str, to: &str, model: &mut Model, env: &Env) -> Result<Self, Error> {
        let source = Path::new(source.strip_prefix("file://").unwrap_or(source));
        let mut files = Vec::new();
        let own_name = source.file_name().filter(|_| !source.is_dir());
        list(source, Path::new(own_name.unwrap_or_default()), &mut files)?;
        if let Some((old, new)) = model.rename_weights()
            && let Some(file) = files.iter_mut().find(|it| it.name == old)
        {
            file.name = new;
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        if files.is_empty() {
            return Err(Error::at(source.display(), "it has no file"));
        }
        let mut digest = Sha256::new();
        for file in &files {
            digest.update(format!("{}\0", file.name));
            digest.update(file.digest);
        }
        let uri = format!(
            "{}/{}-{:.12}",
            to.trim_end_matches('/'),
            model.name,
            hex::encode(digest.finalize())
        );
        let unusable = |cause: String| {
            Error::at(redact(to), cause).help("give --to s3://BUCKET/FOLDER, gs://BUCKET/FOLDER, or https://ACCOUNT.blob.core.windows.net/CONTAINER/FOLDER")
        };
        let (store, path) =
            store(&uri).ok_or_else(|| unusable("Salver cannot write there".to_owned()))?;
        let folder =
            Folder::new(store, path, env.clone()).map_err(|it| unusable(it.to_string()))?;
        Ok(Self {
            bytes: files.iter().map(|it| it.size).sum(),
            folder: folder.patient(),
            uri,
            files,
        })
    }

    pub fn files(&self) -> usize {
        self.files.len()
    }

    /// `progress` gets each file's name as it starts, and the bytes of those before.
    pub async fn send(&self, mut progress: impl FnMut(&str, u64)) -> Result<(), Error> {
        let mut sent = 0;
        for LocalFile {
            name,
            path,
            size,
            digest,
        } in &self.files
        {
            progress(name, sent);
            let content = tokio::fs::read(path).await;
            let content = content.map_err(|error| Error::at(path.display(), error))?;
            if Sha256::digest(&content)[..] != digest[..] {
                let error = Error::at(path.display(), "it has changed during the upload");
                return Err(error.help("deploy again once nothing writes to the model"));
            }
            let put = self.folder.put_below(name, content.into()).await;
            put.map_err(|error| {
                Error::new(format!("cannot upload {name} to {}: {error}", self.uri))
                    .help("check that the bucket exists, and that this shell has credentials to write to it")
            })?;
            sent += size;
        }
        Ok(())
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

fn digest(path: &Path) -> std::io::Result<[u8; 32]> {
    let mut digest = Sha256::new();
    std::io::copy(&mut File::open(path)?, &mut digest)?;
    Ok(digest.finalize().into())
}

fn is_hidden(path: &Path) -> bool {
    (path.file_name()).is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
}

/// Hidden files, such as `.env` and `.git`, are no part of a model, and nor are links to them.
fn list(path: &Path, name: &Path, files: &mut Vec<LocalFile>) -> Result<(), Error> {
    let unreadable = |error| Error::at(path.display(), error);
    let found = fs::metadata(path).map_err(unreadable)?;
    if name.iter().count() > DEEPEST_FOLDER {
        return Err(Error::at(
            path.display(),
            "its folders are nested too deeply",
        ));
    } else if found.is_dir() {
        for entry in fs::read_dir(path).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let path = entry.path();
            if !is_hidden(&path) && !fs::canonicalize(&path).is_ok_and(|it| is_hidden(&it)) {
                list(&path, &name.join(entry.file_name()), files)?;
            }
        }
    } else if found.len() > LARGEST_FILE {
        let cause = format!(
            "Salver uploads no file of over {}",
            HumanBytes(LARGEST_FILE)
        );
        return Err(Error::at(path.display(), cause)
            .help("upload the model with the store's own tool, and deploy its URI"));
    } else if found.is_file() {
        files.push(LocalFile {
            name: name.to_string_lossy().into_owned(),
            path: path.to_owned(),
            size: found.len(),
            digest: digest(path).map_err(unreadable)?,
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn weights_get_their_usual_name_and_no_hidden_or_changed_file_is_sent() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        for name in [".env", "iris.joblib"] {
            fs::write(path(name), "one").unwrap();
        }
        std::os::unix::fs::symlink(".env", path("settings")).unwrap();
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
        let upload = Upload::prepare(source, "s3://a", &mut model, &env).unwrap();
        assert_eq!(
            (upload.files(), &*upload.files[0].name, warns(&model)),
            (1, "model.joblib", false)
        );
        fs::write(path("iris.joblib"), "two").unwrap();
        let error = upload.send(|_, _| ()).await.unwrap_err();
        assert!(error.message.contains("has changed"), "{error}");
    }
}
