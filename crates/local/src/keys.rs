//! The ApiKeys among the manifests. What they have used is kept in the cache folder, so a budget
//! outlasts a restart, and holds across the runs that share that folder.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use salver_api::api_key;
use salver_gateway::Gateway;
use salver_gateway::ledger::Ledger;
use salver_gateway::spec::ApiKey;
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::console::say;
use crate::error::{Doing, Result};

const PERIOD: Duration = Duration::from_secs(1);

/// Gives the keys that the manifests have now, if the files have changed.
pub type Reread = Box<dyn FnMut() -> Option<Vec<api_key::ApiKey>> + Send>;

pub struct Ledgers(PathBuf);

impl Ledgers {
    pub fn open(cache: Option<PathBuf>) -> Result<Self> {
        Ok(Self(Cache::open(cache)?.section("usage")))
    }

    fn path(&self, uid: u64) -> PathBuf {
        self.0.join(format!("{uid:016x}.json"))
    }

    /// A file that cannot be read is an error, or a spent budget would count as new.
    pub fn read(&self, key: &ApiKey) -> Result<Ledger> {
        let path = self.path(key.uid);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Ledger::default()),
            text => text
                .and_then(|it| Ok(serde_json::from_slice(&it)?))
                .doing("read the usage in", &path),
        }
    }

    fn add(&self, key: &ApiKey, news: Ledger) -> Result<Ledger> {
        let locked = || {
            fs::create_dir_all(&self.0)?;
            let file = File::create(self.0.join("lock"))?;
            file.lock().map(|()| file)
        };
        let _lock = locked().doing("store the usage in", &self.0)?;
        let mut ledger = self.read(key)?;
        ledger.merge(news);
        ledger.fold(Timestamp::now().as_second());
        let write = || {
            let mut file = NamedTempFile::new_in(&self.0)?;
            file.write_all(&serde_json::to_vec(&ledger)?)?;
            file.as_file().sync_data()?;
            io::Result::Ok(file.persist(self.path(key.uid))?)
        };
        write().doing("store the usage in", &self.0)?;
        Ok(ledger)
    }
}

pub(crate) struct Keys {
    gateway: Gateway,
    ledgers: Ledgers,
    all: HashMap<Arc<str>, ApiKey>,
    reread: Reread,
    is_failing: bool,
}

impl Keys {
    pub fn new(
        gateway: Gateway,
        ledgers: Ledgers,
        written: &[api_key::ApiKey],
        reread: Reread,
    ) -> Result<Self> {
        let mut keys = Self {
            gateway,
            ledgers,
            all: HashMap::new(),
            reread,
            is_failing: false,
        };
        keys.replace(written).map(|()| keys)
    }

    fn replace(&mut self, written: &[api_key::ApiKey]) -> Result<()> {
        let named = written
            .iter()
            .filter_map(ApiKey::of)
            .map(|key| (key.name.clone(), key));
        let earlier = std::mem::replace(&mut self.all, named.collect());
        for (name, _) in earlier
            .iter()
            .filter(|(name, key)| self.all.get(*name).is_none_or(|it| it.uid != key.uid))
        {
            self.gateway.remove_key(name);
        }
        let put = |key: &ApiKey| {
            self.ledgers
                .read(key)
                .map(|it| self.gateway.put_key(key.clone(), it))
        };
        // One that fails does not keep an edit from the others.
        Vec::from_iter(self.all.values().map(put))
            .into_iter()
            .collect()
    }

    fn store(&self) -> Result<()> {
        for news in self.gateway.unstored_usage() {
            if let Some(key) = self.all.get(&*news.key) {
                self.gateway
                    .put_key(key.clone(), self.ledgers.add(key, news.ledger)?);
            }
        }
        Ok(())
    }

    fn tend(mut self) -> Self {
        let stored = self.store();
        let edited = (self.reread)().map_or(Ok(()), |written| self.replace(&written));
        let error = stored.and(edited).err();
        if let Some(error) = error.as_ref().filter(|_| !self.is_failing) {
            say(error);
        }
        self.is_failing = error.is_some();
        self
    }

    /// Stores usage and follows edits, once more after `stop`.
    pub async fn run(mut self, stop: CancellationToken) {
        loop {
            let is_last = timeout(PERIOD, stop.cancelled()).await.is_ok();
            match spawn_blocking(|| self.tend()).await {
                Ok(keys) if !is_last => self = keys,
                _ => return,
            }
        }
    }
}
