//! The children that are known to be as planned, so that a pass need not parse and compare them.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use salver_plan::{Key, Object};

/// There is an entry for every child in the cluster, so it keeps only hashes, with a random key.
#[derive(Default)]
pub(crate) struct Verified {
    hasher: RandomState,
    /// For each owner: its children, each with the version and the plan that were compared.
    by_owner: HashMap<u64, Vec<(u64, u64)>>,
}

impl Verified {
    /// `content` stands for what is planned, and for whom.
    pub fn contains(&self, owner: &Key, child: &Object, content: &str) -> bool {
        let children = self.by_owner.get(&self.hasher.hash_one(owner));
        children.is_some_and(|all| all.contains(&self.entry(child, content)))
    }

    pub fn insert(&mut self, owner: &Key, child: &Object, content: &str) {
        let entry = self.entry(child, content);
        let children = self
            .by_owner
            .entry(self.hasher.hash_one(owner))
            .or_default();
        children.retain(|(key, _)| *key != entry.0);
        children.push(entry);
    }

    pub fn remove(&mut self, owner: &Key, child: &Key) {
        let child = self.hasher.hash_one(child);
        if let Some(children) = self.by_owner.get_mut(&self.hasher.hash_one(owner)) {
            children.retain(|(key, _)| *key != child);
        }
    }

    pub fn forget(&mut self, owner: &Key) {
        self.by_owner.remove(&self.hasher.hash_one(owner));
    }

    fn entry(&self, child: &Object, content: &str) -> (u64, u64) {
        let state = (&child.uid, &child.resource_version, content);
        (
            self.hasher.hash_one(&child.key),
            self.hasher.hash_one(state),
        )
    }
}

#[cfg(test)]
mod tests {
    use salver_api::Kind;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_version_or_a_new_plan_is_compared_again() {
        let owner = Key::new(Kind::InferenceService, "team", "iris");
        let [first, second] = ["1", "2"].map(|version| {
            let metadata = json!({"name": "iris", "uid": "u", "resourceVersion": version});
            Object::new(Kind::Service, json!({"metadata": metadata}))
        });
        let mut verified = Verified::default();
        verified.insert(&owner, &first, "a");
        assert!(verified.contains(&owner, &first, "a"));
        assert!(!verified.contains(&owner, &first, "b"));
        assert!(!verified.contains(&owner, &second, "a"));

        verified.insert(&owner, &second, "a");
        assert!(!verified.contains(&owner, &first, "a"));
        verified.remove(&owner, &second.key);
        assert!(!verified.contains(&owner, &second, "a"));
    }
}
