//! The API keys, and what each has used.

mod account;

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, OnceLock};

pub(crate) use account::{Demand, Denial, Limit, Occasion, Reached};
use http::HeaderValue;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use self::account::Account;
use crate::ledger::{Counts, Ledger, Row, Unstored};
use crate::spec::ApiKey;

pub(crate) struct Key {
    pub spec: ApiKey,
    /// What models are told of it, from its first request on.
    pub header: OnceLock<Option<HeaderValue>>,
    /// It outlives an edit of the key, such as a new secret.
    account: Arc<Mutex<Account>>,
}

#[derive(Default)]
pub(crate) struct Keys {
    index: RwLock<Index>,
    /// Those that the other gateways are to be told of, or asked about.
    queue: Mutex<Vec<Arc<Key>>>,
    pub has_queue: Notify,
}

#[derive(Default)]
struct Index {
    by_name: HashMap<Arc<str>, Arc<Key>>,
    by_digest: HashMap<[u8; 32], Arc<Key>>,
    /// Those whose secret an older key has. Anyone who can read a digest can repeat it.
    shadowed: Vec<Arc<Key>>,
}

impl Index {
    fn add_digest(&mut self, mut key: Arc<Key>) {
        match self.by_digest.get_mut(&key.spec.digest) {
            None => drop(self.by_digest.insert(key.spec.digest, key)),
            Some(first) => {
                if (key.spec.created, &key.spec.name) < (first.spec.created, &first.spec.name) {
                    mem::swap(first, &mut key);
                }
                self.shadowed.push(key);
            }
        }
    }

    fn remove(&mut self, name: &str) -> Option<Arc<Key>> {
        let key = self.by_name.remove(name)?;
        let digest = key.spec.digest;
        let mut same = Vec::from_iter(self.shadowed.extract_if(.., |it| it.spec.digest == digest));
        same.extend(self.by_digest.remove(&digest));
        let others = same.into_iter().filter(|it| !Arc::ptr_eq(it, &key));
        others.for_each(|other| self.add_digest(other));
        Some(key)
    }
}

impl Keys {
    pub fn put(&self, spec: ApiKey, stored: Ledger) {
        let mut index = self.index.write();
        let earlier = index
            .remove(&spec.name)
            .filter(|it| it.spec.uid == spec.uid);
        let account = earlier.map_or_else(Arc::default, |it| Arc::clone(&it.account));
        account.lock().ledger.merge_stored(stored);
        let key = Arc::new(Key {
            spec,
            header: OnceLock::new(),
            account,
        });
        index.add_digest(Arc::clone(&key));
        index.by_name.insert(Arc::clone(&key.spec.name), key);
    }

    pub fn remove(&self, name: &str) {
        self.index.write().remove(name);
    }

    /// Digests are compared, so the time that it takes says nothing of any secret.
    pub fn find(&self, digest: &[u8; 32]) -> Option<Arc<Key>> {
        self.index.read().by_digest.get(digest).cloned()
    }

    /// Counts a request if the key's limits allow one.
    pub fn admit(
        self: &Arc<Self>,
        key: &Arc<Key>,
        occasion: Occasion,
        (service, model): (&str, &str),
        demand: Demand,
    ) -> Result<Option<Charge>, Denial> {
        let mut account = key.account.lock();
        let verdict = account.check(&key.spec.limits, occasion);
        if !matches!(verdict, Err(Denial::Reached(_))) {
            self.enqueue(key, &mut account);
        }
        verdict?;
        let request = Counts {
            requests: 1,
            ..Counts::default()
        };
        account.add(occasion.now.as_second(), service, model, request);
        Ok(occasion.uses_tokens.then(|| {
            account.reserved.prompt += demand.prompt;
            account.reserved.most += demand.most;
            Charge {
                keys: Arc::clone(self),
                key: Arc::clone(key),
                service: service.to_owned(),
                model: model.to_owned(),
                reserved: demand,
                used: Counts::default(),
            }
        }))
    }

    fn enqueue(&self, key: &Arc<Key>, account: &mut Account) {
        if !mem::replace(&mut account.is_queued, true) {
            self.queue.lock().push(Arc::clone(key));
            self.has_queue.notify_one();
        }
    }

    /// For a gateway that has come, or when this one is about to go.
    pub fn enqueue_unstored(&self) {
        for key in self.all().iter().filter(|key| key.unstored().is_some()) {
            self.enqueue(key, &mut key.account.lock());
        }
    }

    /// Empties the queue, for one exchange with the other gateways.
    pub fn take_queue(&self) -> Vec<Telling> {
        let queue = mem::take(&mut *self.queue.lock());
        let telling = |key: Arc<Key>| {
            let mut account = key.account.lock();
            account.is_queued = false;
            let told = account.unshared;
            drop(account);
            Telling { key, told }
        };
        queue.into_iter().map(telling).collect()
    }

    /// Takes in what another gateway knows. Returns the key, if this one has it.
    pub fn merge(&self, news: Unstored) -> Option<Arc<Key>> {
        let key = self.index.read().by_name.get(&*news.key).cloned();
        let key = key.filter(|key| key.spec.uid == news.uid)?;
        key.account.lock().ledger.merge(news.ledger);
        Some(key)
    }

    pub fn all(&self) -> Vec<Arc<Key>> {
        self.index.read().by_name.values().cloned().collect()
    }

    pub fn unstored(&self) -> Vec<Unstored> {
        self.all().iter().filter_map(|key| key.unstored()).collect()
    }
}

impl Key {
    pub fn unstored(&self) -> Option<Unstored> {
        let ledger = self.account.lock().ledger.unstored();
        ledger.map(|ledger| self.named(ledger))
    }

    fn named(&self, ledger: Ledger) -> Unstored {
        Unstored {
            key: self.spec.name.to_string(),
            uid: self.spec.uid,
            ledger,
        }
    }

    /// What this process has counted.
    pub fn lifetime(&self) -> Vec<Row> {
        self.account.lock().lifetime.clone()
    }
}

/// One key's part in an exchange.
pub(crate) struct Telling {
    key: Arc<Key>,
    told: Counts,
}

impl Telling {
    /// With nothing to tell, it still asks.
    pub fn message(&self) -> Unstored {
        (self.key.unstored()).unwrap_or_else(|| self.key.named(Ledger::default()))
    }

    pub fn finish(self) {
        let mut account = self.key.account.lock();
        account.has_exchanged = true;
        account.unshared.requests -= self.told.requests;
        account.unshared.input -= self.told.input;
        account.unshared.cached -= self.told.cached;
        account.unshared.output -= self.told.output;
    }
}

/// The tokens of a request under way. However it ends, dropping this settles them.
pub(crate) struct Charge {
    keys: Arc<Keys>,
    key: Arc<Key>,
    service: String,
    model: String,
    reserved: Demand,
    pub used: Counts,
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut account = self.key.account.lock();
        account.reserved.prompt -= self.reserved.prompt;
        account.reserved.most -= self.reserved.most;
        if self.used.tokens() > 0 {
            let now = Timestamp::now().as_second();
            account.add(now, &self.service, &self.model, self.used);
            self.keys.enqueue(&self.key, &mut account);
        }
    }
}
