//! A container's environment variables.

use k8s_openapi::api::core::v1::{Container, EnvVarSource};

use super::{Context, Kind};
use crate::error::Result;
use crate::launch::Variables;

impl Context<'_> {
    /// Resolves `envFrom` and `env`. The `fixed` variables are there from the start, and cannot be
    /// changed.
    pub fn environment(&self, container: &Container, fixed: &Variables) -> Result<Variables> {
        let mut env = Variables::new();
        for source in container.env_from.iter().flatten() {
            let config_map = source
                .config_map_ref
                .iter()
                .map(|map| (Kind::ConfigMap, &map.name, map.optional));
            let secret = source
                .secret_ref
                .iter()
                .map(|secret| (Kind::Secret, &secret.name, secret.optional));
            for (kind, name, optional) in config_map.chain(secret) {
                let prefix = source.prefix.as_deref().unwrap_or_default();
                let data = self.data(kind, name, optional)?;
                env.extend(
                    data.into_iter()
                        .map(|(key, value)| (format!("{prefix}{key}"), text(value))),
                );
            }
        }
        env.extend(fixed.clone());
        for variable in container
            .env
            .iter()
            .flatten()
            .filter(|variable| !fixed.contains_key(&variable.name))
        {
            let value = match &variable.value_from {
                Some(source) => self.value_from(source)?,
                None => Some(expand(variable.value.as_deref().unwrap_or_default(), &env)),
            };
            env.extend(value.map(|value| (variable.name.clone(), value)));
        }
        Ok(env)
    }

    /// A reference to resources gives nothing, since a process here has no limits.
    fn value_from(&self, source: &EnvVarSource) -> Result<Option<String>> {
        if let Some(secret) = &source.secret_key_ref {
            return Ok(self
                .key(Kind::Secret, &secret.name, &secret.key, secret.optional)?
                .map(text));
        }
        if let Some(map) = &source.config_map_key_ref {
            return Ok(self
                .key(Kind::ConfigMap, &map.name, &map.key, map.optional)?
                .map(text));
        }
        Ok(source
            .field_ref
            .as_ref()
            .map(|field| self.field(&field.field_path).unwrap_or_default()))
    }

    fn field(&self, path: &str) -> Option<String> {
        let meta = &self.pod.metadata;
        match path
            .strip_suffix("']")
            .and_then(|path| path.split_once("['"))
            .unwrap_or((path, ""))
        {
            ("metadata.name", _) => meta.name.clone(),
            ("metadata.namespace", _) => meta.namespace.clone(),
            ("metadata.labels", key) => meta.labels.as_ref()?.get(key).cloned(),
            ("metadata.annotations", key) => meta.annotations.as_ref()?.get(key).cloned(),
            ("spec.serviceAccountName", _) => self.pod.spec.as_ref()?.service_account_name.clone(),
            ("spec.nodeName", _) => Some("localhost".into()),
            ("status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs", _) => {
                Some("127.0.0.1".into())
            }
            _ => None,
        }
    }
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Replaces `$(NAME)` as Kubernetes does: `$$` is one `$`, an unknown name stays, and a value is
/// not looked at again.
pub(crate) fn expand(mut text: &str, env: &Variables) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        expanded.push_str(before);
        text = match after
            .strip_prefix('(')
            .and_then(|after| after.split_once(')'))
        {
            Some((name, rest)) => {
                expanded.push_str(
                    &env.get(name)
                        .cloned()
                        .unwrap_or_else(|| format!("$({name})")),
                );
                rest
            }
            None => {
                expanded.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use salver_api::manifest;
    use salver_plan::offline::World;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn references_expand_as_in_kubernetes() {
        let env = Variables::from([("A".into(), "1".into()), ("REF".into(), "$(A)".into())]);
        for (text, expected) in [
            ("--a=$(A)$(A)", "--a=11"),
            ("$(REF)", "$(A)"),
            ("$$(A) $$$(A)", "$(A) $1"),
            ("$(B) $A $() $(A", "$(B) $A $() $(A"),
            ("$(B$(A)) $", "$(B$(A)) $"),
        ] {
            assert_eq!(expand(text, &env), expected);
        }
    }

    fn environment(container: serde_json::Value) -> Result<Variables> {
        let secrets = "
{apiVersion: v1, kind: Secret, metadata: {name: keys}, data: {a: MQ==}, stringData: {b: $(PORT)}}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: other}, stringData: {a: foreign}}";
        let world = World::new(
            manifest::read("test", secrets.as_bytes()).unwrap(),
            "default",
            Default::default(),
        );
        let pod = from_value(
            json!({"metadata": {"namespace": "default", "labels": {"x.io/team": "ml"}}}),
        )
        .unwrap();
        let fixed = Variables::from([("PORT".into(), "4000".into())]);
        Context {
            label: "iris",
            pod: &pod,
            world: &world,
        }
        .environment(&from_value(container).unwrap(), &fixed)
    }

    #[test]
    fn variables_come_from_every_source_in_order() {
        let env = environment(json!({
            "envFrom": [{"prefix": "KEY_", "secretRef": {"name": "keys"}}],
            "env": [
                {"name": "PORT", "value": "8080"},
                {"name": "URL", "value": "$(KEY_a):$(PORT):$(TEAM)"},
                {"name": "TEAM", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['x.io/team']"}}},
                {"name": "NONE", "valueFrom": {"configMapKeyRef": {"name": "absent", "key": "k", "optional": true}}},
            ],
        }));
        assert_eq!(
            json!(env.unwrap()),
            json!({"KEY_a": "1", "KEY_b": "$(PORT)", "PORT": "4000", "URL": "1:4000:$(TEAM)", "TEAM": "ml"})
        );
    }

    #[test]
    fn a_missing_key_is_named() {
        let env =
            json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "c"}}}]);
        let error = environment(json!({"env": env})).unwrap_err().to_string();
        assert_eq!(
            error,
            "iris needs the key c of the Secret keys, which is not among the inputs"
        );
    }
}
