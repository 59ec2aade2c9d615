//! Reads from the API server, with errors that say what was being read.

use futures::{StreamExt, TryStreamExt, stream};
use salver_cluster::objects::{Metadata, Partial};
use salver_cluster::{Client, Collection, Locate};
use salver_plan::Key;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Doing, Error, Result};
use crate::naming::ServiceName;

const CONCURRENT_REQUESTS: usize = 16;

/// Each method is that of [`Client`] with the same name.
#[derive(Clone)]
pub struct Reader {
    pub client: Client,
}

impl Reader {
    pub async fn get<T: DeserializeOwned>(&self, object: &dyn Locate) -> Result<Option<T>> {
        let found = self.client.get(object).await;
        found.doing(format_args!("read {}", object.path()))
    }

    pub async fn get_unmanaged(&self, object: &dyn Locate) -> Result<Option<Value>> {
        let found = self.client.get_unmanaged(object).await;
        found.doing(format_args!("read {}", object.path()))
    }

    pub async fn list<T: DeserializeOwned>(&self, collection: &Collection) -> Result<Vec<T>> {
        let all = self.client.list(collection).await;
        all.doing(format_args!("list {collection}"))
    }

    pub async fn for_each(
        &self,
        collection: &Collection,
        take: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<bool> {
        let is_served = self.client.for_each(collection, take).await;
        is_served.doing(format_args!("list {collection}"))
    }

    pub async fn has_any(&self, collection: &Collection) -> Result<Option<bool>> {
        let has_any = self.client.has_any(collection).await;
        has_any.doing(format_args!("list {collection}"))
    }
}

impl Reader {
    pub async fn get_metadata(&self, object: &dyn Locate) -> Result<Option<Metadata>> {
        let found: Option<Partial> = self.get(object).await?;
        Ok(found.map(|object| object.metadata))
    }

    /// The one service or graph of this name, which may start with a kind.
    pub async fn service(&self, namespace: &str, name: &str) -> Result<(Key, Value)> {
        let ServiceName { name, kinds } = name.parse()?;
        let mut found = Vec::new();
        for kind in kinds {
            let key = Key::new(kind, namespace, &name);
            found.extend(self.get(&key).await?.map(|service| (key, service)));
        }
        match (found.pop(), found.is_empty()) {
            (Some(only), true) => Ok(only),
            (Some(_), false) => Err(Error::Input(format!(
                "several services are named {name}; say isvc/{name}, llmisvc/{name} or ig/{name}"
            ))),
            (None, _) => Err(Error::NoSuchService(format!(
                "{name} in namespace {namespace}"
            ))),
        }
    }

    pub async fn list_metadata(&self, collection: &Collection) -> Result<Vec<Metadata>> {
        let all: Vec<Partial> = self.list(collection).await?;
        Ok(all.into_iter().map(|object| object.metadata).collect())
    }
}

/// Runs several at a time, and returns the results in order.
pub async fn for_all<T, E>(
    work: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
) -> Result<Vec<T>, E> {
    let results = stream::iter(work).buffered(CONCURRENT_REQUESTS);
    results.try_collect().await
}
