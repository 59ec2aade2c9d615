//! Volumes as folders. Nothing can be mounted without root, so a container's paths are rewritten
//! instead.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use k8s_openapi::api::core::v1::{Container, KeyToPath, Volume};
use salver_api::keys::INITIALIZER_CONTAINER;

use super::{Context, Data, Kind};
use crate::error::{Error, Result};
use crate::scratch::{self, Scratch};

/// Where each of a pod's volumes is on this machine.
pub(crate) struct Volumes {
    folders: BTreeMap<String, PathBuf>,
    /// The names of those that nothing fills before the containers start.
    blank: Vec<String>,
}

/// One container's mount paths with what they stand for, the longest first.
pub(crate) struct Mounts(Vec<(String, PathBuf)>);

impl Volumes {
    /// Makes the volumes that `containers` mount.
    pub fn create(
        context: Context<'_>,
        containers: &[&Container],
        scratch: &Scratch,
    ) -> Result<Self> {
        let mounts = || {
            containers
                .iter()
                .flat_map(|container| container.volume_mounts.iter().flatten())
        };
        let volumes = context
            .pod
            .spec
            .iter()
            .flat_map(|spec| spec.volumes.iter().flatten());
        let mounted = volumes.filter(|volume| mounts().any(|mount| mount.name == volume.name));
        let create =
            |volume: &Volume| Ok((volume.name.clone(), context.create_volume(volume, scratch)?));
        let initializers = containers
            .iter()
            .filter(|container| container.name == INITIALIZER_CONTAINER);
        let filled = Vec::from_iter(
            initializers
                .flat_map(|it| it.volume_mounts.iter().flatten())
                .map(|it| &it.name),
        );
        let blank = mounted
            .clone()
            .filter(|volume| volume.empty_dir.is_some() && !filled.contains(&&volume.name));
        Ok(Self {
            blank: blank.map(|volume| volume.name.clone()).collect(),
            folders: mounted.map(create).collect::<Result<_>>()?,
        })
    }

    /// The words of a container's `command` that name a file of this machine which a blank volume
    /// would hide, as an emptyDir on `/tmp` does.
    fn hidden_programs(&self, container: &Container) -> Vec<String> {
        let is_hidden = |word: &&String| {
            let mounts = container.volume_mounts.iter().flatten();
            let above = mounts.filter(|mount| Path::new(word).starts_with(&mount.mount_path));
            let nearest = above.max_by_key(|mount| mount.mount_path.len());
            nearest.is_some_and(|mount| self.blank.contains(&mount.name))
                && Path::new(word).is_file()
        };
        container
            .command
            .iter()
            .flatten()
            .filter(is_hidden)
            .cloned()
            .collect()
    }

    pub fn mounts(&self, container: &Container) -> Mounts {
        let mut mounts = Vec::new();
        for mount in container.volume_mounts.iter().flatten() {
            let path = mount.mount_path.trim_end_matches('/');
            if let Some(folder) = self.folders.get(&mount.name).filter(|_| !path.is_empty()) {
                mounts.push((
                    path.to_owned(),
                    inside(folder, mount.sub_path.as_deref().unwrap_or_default()),
                ));
            }
        }
        // Each stands for itself, as if it were mounted from this machine.
        mounts.extend(
            self.hidden_programs(container)
                .into_iter()
                .map(|path| (path.clone(), path.into())),
        );
        mounts.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        Mounts(mounts)
    }
}

impl Mounts {
    /// Where a path of the container is, if it is in a volume.
    pub fn locate(&self, path: &str) -> Option<PathBuf> {
        self.0.iter().find_map(|(mount, folder)| {
            Some(inside(folder, Path::new(path).strip_prefix(mount).ok()?))
        })
    }

    /// Rewrites each path in `text` that starts at a mount.
    pub fn rewrite(&self, text: &str) -> String {
        let is_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
        let (mut rewritten, mut copied) = (String::new(), 0);
        for (at, _) in text.match_indices('/') {
            let (before, rest) = text.split_at(at);
            let starts_path =
                before.ends_with("file://") || !before.ends_with(|c| is_name(c) || c == '/');
            let is_here = |(mount, _): &&(String, _)| {
                rest.strip_prefix(mount)
                    .is_some_and(|r| !r.starts_with(is_name))
            };
            if let Some((mount, folder)) = self
                .0
                .iter()
                .find(is_here)
                .filter(|_| starts_path && at >= copied)
            {
                rewritten.extend([&text[copied..at], &folder.to_string_lossy()]);
                copied = at + mount.len();
            }
        }
        rewritten + &text[copied..]
    }
}

impl Context<'_> {
    fn create_volume(&self, volume: &Volume, scratch: &Scratch) -> Result<PathBuf> {
        let is_plain = *volume
            == Volume {
                name: volume.name.clone(),
                ..Volume::default()
            };
        let files = match volume {
            Volume {
                host_path: Some(host),
                ..
            } => return Ok(host.path.clone().into()),
            Volume {
                secret: Some(secret),
                ..
            } => {
                let name = secret.secret_name.as_deref().unwrap_or_default();
                self.files(Kind::Secret, name, secret.items.as_deref(), secret.optional)?
            }
            Volume {
                config_map: Some(map),
                ..
            } => self.files(
                Kind::ConfigMap,
                &map.name,
                map.items.as_deref(),
                map.optional,
            )?,
            _ if is_plain || volume.empty_dir.is_some() => Data::new(),
            _ => {
                let what = match &volume.persistent_volume_claim {
                    Some(claim) => format!("the PersistentVolumeClaim {}", claim.claim_name),
                    None => format!("the volume {}", volume.name),
                };
                return Err(Error::NeedsCluster {
                    label: self.label.to_owned(),
                    what,
                });
            }
        };
        let folder = scratch.folder()?;
        files
            .iter()
            .try_for_each(|(path, contents)| scratch::write(&inside(&folder, path), contents))?;
        Ok(folder)
    }

    fn files(
        &self,
        kind: Kind,
        name: &str,
        items: Option<&[KeyToPath]>,
        optional: Option<bool>,
    ) -> Result<Data> {
        let Some(items @ [_, ..]) = items else {
            return self.data(kind, name, optional);
        };
        let mut files = Data::new();
        for item in items {
            files.extend(
                self.key(kind, name, &item.key, optional)?
                    .map(|contents| (item.path.clone(), contents)),
            );
        }
        Ok(files)
    }
}

/// Joins a path from a manifest so that it cannot lead out of `folder`.
fn inside(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    let names = path
        .as_ref()
        .components()
        .filter(|part| matches!(part, Component::Normal(_)));
    folder.components().chain(names).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mounts() -> Mounts {
        Mounts(vec![
            ("/mnt/models/extra".into(), "/b".into()),
            ("/mnt/models".into(), "/mnt/models/a".into()),
        ])
    }

    #[test]
    fn only_whole_paths_are_rewritten() {
        for (text, expected) in [
            ("--dir=/mnt/models", "--dir=/mnt/models/a"),
            (
                "cat /mnt/models/extra/é '/mnt/models/x'",
                "cat /b/é '/mnt/models/a/x'",
            ),
            ("file:///mnt/models/", "file:///mnt/models/a/"),
            (
                "/mnt/models2 /old/mnt/models s3://mnt/models",
                "/mnt/models2 /old/mnt/models s3://mnt/models",
            ),
        ] {
            assert_eq!(mounts().rewrite(text), expected);
        }
    }

    #[test]
    fn a_located_path_stays_in_its_volume() {
        assert_eq!(
            mounts().locate("/mnt/models/extra/../../x"),
            Some("/b/x".into())
        );
        assert_eq!(mounts().locate("/mnt/other"), None);
    }
}
