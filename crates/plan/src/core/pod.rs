//! Small edits to containers and pods.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, EmptyDirVolumeSource, EnvVar, EnvVarSource, ObjectFieldSelector,
    PodSpec, SeccompProfile, SecretKeySelector, SecurityContext, Volume, VolumeMount,
};

pub(crate) trait ContainerExt {
    /// The variable's literal value, which is empty if it comes from elsewhere.
    fn var(&self, name: &str) -> Option<&str>;
    fn put_var(&mut self, variable: EnvVar);
    fn set_var(&mut self, name: &str, value: impl ToString);
    fn default_var(&mut self, name: &str, value: impl ToString);
    fn set_secret_var(&mut self, name: &str, secret: &str, key: &str);
    /// Does nothing if the volume is mounted already.
    fn mount(&mut self, mount: VolumeMount);
    fn first_port(&self) -> Option<i32>;
    /// Whether its arguments have this flag. A preset's script splits them into words.
    fn has_flag(&self, flag: &str) -> bool;
}

impl ContainerExt for Container {
    fn var(&self, name: &str) -> Option<&str> {
        self.env
            .iter()
            .flatten()
            .find(|v| v.name == name)
            .map(|v| v.value.as_deref().unwrap_or_default())
    }

    fn put_var(&mut self, variable: EnvVar) {
        let env = self.env.get_or_insert_default();
        match env.iter_mut().find(|old| old.name == variable.name) {
            Some(old) => *old = variable,
            None => env.push(variable),
        }
    }

    fn set_var(&mut self, name: &str, value: impl ToString) {
        self.put_var(EnvVar {
            name: name.to_owned(),
            value: Some(value.to_string()),
            value_from: None,
        });
    }

    fn default_var(&mut self, name: &str, value: impl ToString) {
        if self.var(name).is_none() {
            self.set_var(name, value);
        }
    }

    fn set_secret_var(&mut self, name: &str, secret: &str, key: &str) {
        let selector = SecretKeySelector {
            name: secret.to_owned(),
            key: key.to_owned(),
            optional: None,
        };
        let source = EnvVarSource {
            secret_key_ref: Some(selector),
            ..EnvVarSource::default()
        };
        self.put_var(EnvVar {
            name: name.to_owned(),
            value: None,
            value_from: Some(source),
        });
    }

    fn mount(&mut self, mount: VolumeMount) {
        let mounts = self.volume_mounts.get_or_insert_default();
        if !mounts.iter().any(|old| old.name == mount.name) {
            mounts.push(mount);
        }
    }

    fn has_flag(&self, flag: &str) -> bool {
        let arguments = self.args.iter().flatten().map(String::as_str);
        (arguments.chain(self.var("VLLM_ADDITIONAL_ARGS")))
            .flat_map(str::split_whitespace)
            .any(|word| word.split('=').next() == Some(flag))
    }

    fn first_port(&self) -> Option<i32> {
        self.ports
            .iter()
            .flatten()
            .next()
            .map(|port| port.container_port)
    }
}

pub(crate) trait PodExt {
    fn container(&self, name: &str) -> Option<&Container>;
    fn container_mut(&mut self, name: &str) -> Option<&mut Container>;
    fn init_container(&self, name: &str) -> Option<&Container>;
    /// Does nothing if the pod has a volume of that name.
    fn add_volume(&mut self, volume: Volume);
}

impl PodExt for PodSpec {
    fn container(&self, name: &str) -> Option<&Container> {
        self.containers
            .iter()
            .find(|container| container.name == name)
    }

    fn container_mut(&mut self, name: &str) -> Option<&mut Container> {
        self.containers
            .iter_mut()
            .find(|container| container.name == name)
    }

    fn init_container(&self, name: &str) -> Option<&Container> {
        self.init_containers
            .iter()
            .flatten()
            .find(|container| container.name == name)
    }

    fn add_volume(&mut self, volume: Volume) {
        let volumes = self.volumes.get_or_insert_default();
        if !volumes.iter().any(|old| old.name == volume.name) {
            volumes.push(volume);
        }
    }
}

/// A variable that holds a field of its own pod.
pub(crate) fn field_var(name: &str, path: &str, api_version: Option<&str>) -> EnvVar {
    let field = ObjectFieldSelector {
        api_version: api_version.map(str::to_owned),
        field_path: path.to_owned(),
    };
    let source = EnvVarSource {
        field_ref: Some(field),
        ..EnvVarSource::default()
    };
    EnvVar {
        name: name.to_owned(),
        value: None,
        value_from: Some(source),
    }
}

pub(crate) fn volume(name: &str) -> Volume {
    Volume {
        name: name.to_owned(),
        ..Volume::default()
    }
}

pub(crate) fn empty_dir(name: &str) -> Volume {
    Volume {
        empty_dir: Some(EmptyDirVolumeSource::default()),
        ..volume(name)
    }
}

pub(crate) fn config_map_volume(name: &str, config_map: &str, optional: Option<bool>) -> Volume {
    let source = k8s_openapi::api::core::v1::ConfigMapVolumeSource {
        name: config_map.to_owned(),
        optional,
        ..Default::default()
    };
    Volume {
        config_map: Some(source),
        ..volume(name)
    }
}

pub(crate) fn mount(volume: &str, path: &str, read_only: bool) -> VolumeMount {
    VolumeMount {
        name: volume.to_owned(),
        mount_path: path.to_owned(),
        read_only: read_only.then_some(true),
        ..VolumeMount::default()
    }
}

pub(crate) fn strings<const N: usize>(items: [&str; N]) -> Vec<String> {
    items.map(str::to_owned).into()
}

/// Kubernetes does not tell an empty string from an absent one.
pub(crate) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// What the restricted Pod Security level asks of a container.
pub(crate) fn restricted() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        run_as_non_root: Some(true),
        capabilities: Some(Capabilities {
            drop: Some(strings(["ALL"])),
            add: None,
        }),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".to_owned(),
            localhost_profile: None,
        }),
        ..SecurityContext::default()
    }
}

/// Spells out Kubernetes' default. The API server would set it once, and keep it when the image
/// changes.
pub(crate) fn with_pull_policies(mut pod: PodSpec) -> PodSpec {
    for container in pod
        .containers
        .iter_mut()
        .chain(pod.init_containers.iter_mut().flatten())
    {
        let image = container.image.as_deref().unwrap_or_default();
        let (name, digest) = image.split_once('@').unwrap_or((image, ""));
        let tag = name
            .rsplit_once(':')
            .map(|(_, tag)| tag)
            .filter(|tag| !tag.contains('/'));
        let is_latest = tag.map_or(digest.is_empty(), |tag| tag == "latest");
        container
            .image_pull_policy
            .get_or_insert(if is_latest { "Always" } else { "IfNotPresent" }.to_owned());
    }
    pod
}

/// The value of a server's `--model_name`.
pub(crate) fn model_name_flag(container: &Container) -> Option<&str> {
    let arguments = container.args.as_deref()?;
    let named = arguments
        .iter()
        .enumerate()
        .rev()
        .find_map(
            |(index, argument)| match argument.strip_prefix("--model_name")? {
                "" => arguments
                    .get(index + 1)
                    .map(String::as_str)
                    .filter(|next| !next.starts_with("--")),
                rest => rest.strip_prefix('='),
            },
        );
    named.filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_image_is_always_pulled() {
        let is_always = |image: &str| {
            let containers = vec![Container {
                image: Some(image.to_owned()),
                ..Container::default()
            }];
            let pod = with_pull_policies(PodSpec {
                containers,
                ..PodSpec::default()
            });
            pod.containers[0].image_pull_policy.as_deref() == Some("Always")
        };
        assert_eq!(
            ["a", "a:latest", "host:5000/a", "a:latest@sha256:0"].map(is_always),
            [true; 4]
        );
        assert_eq!(
            ["a:1", "host:5000/a:1", "a@sha256:0"].map(is_always),
            [false; 3]
        );
    }
}
