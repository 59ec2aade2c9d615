//! A limit on the bytes that many requests hold together.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::{Body, BodyError};

/// What a body that is held takes besides its data.
const OVERHEAD: usize = 1024;

pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    whole: Option<Arc<Budget>>,
}

/// A part of a budget, which is given back when it is dropped.
pub struct Share {
    budget: Arc<Budget>,
    bytes: usize,
}

struct Charged {
    bytes: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
            whole: None,
        })
    }

    /// A limit within this one, so that one user cannot take it all.
    pub fn part(self: &Arc<Self>, limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
            whole: Some(Arc::clone(self)),
        })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// It never waits: there is room now, or there is no share.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Option<Share> {
        self.add(bytes).then(|| Share {
            budget: Arc::clone(self),
            bytes,
        })
    }

    /// A whole body of at most `limit` bytes, which counts for as long as any slice of it is held.
    /// It counts as it arrives, so that announcing a large one reserves nothing.
    pub async fn read(self: &Arc<Self>, body: Body, limit: usize) -> Result<Bytes, BodyError> {
        let mut share = self.take(OVERHEAD).ok_or(BodyError::NoRoom)?;
        let bytes = body.read_while(limit, |length| share.grow(length)).await?;
        Ok(Bytes::from_owner(Charged {
            bytes,
            _share: share,
        }))
    }

    fn add(&self, bytes: usize) -> bool {
        let within = |used: usize| used.checked_add(bytes).filter(|sum| *sum <= self.limit);
        if self.used.fetch_update(Relaxed, Relaxed, within).is_err() {
            return false;
        }
        let fits = self.whole.as_ref().is_none_or(|whole| whole.add(bytes));
        if !fits {
            self.used.fetch_sub(bytes, Relaxed);
        }
        fits
    }

    fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
        self.whole.iter().for_each(|whole| whole.give_back(bytes));
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[must_use]
    pub fn grow(&mut self, bytes: usize) -> bool {
        self.budget
            .add(bytes)
            .then(|| self.bytes += bytes)
            .is_some()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.give_back(self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_counts_against_the_part_and_the_whole_until_its_last_slice_is_dropped() {
        let whole = Budget::new(10_000);
        let (part, other) = (whole.part(8_000), whole.part(8_000));
        let read =
            async |budget: &Arc<Budget>| budget.read(Body::whole(vec![0; 5_000]), usize::MAX).await;
        let slice = read(&part).await.unwrap().slice(..1);
        assert!(matches!(read(&other).await, Err(BodyError::NoRoom)));
        assert_eq!([whole.used(), part.used(), other.used()], [6_024, 6_024, 0]);
        drop(slice);
        assert!(read(&other).await.is_ok() && whole.used() == 0);
    }
}
