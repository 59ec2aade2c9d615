//! A limit on the bytes that many requests hold together.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

/// A part of a budget, which is given back when it is dropped.
pub(crate) struct Share {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// It never waits: there is room now, or there is no share.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Option<Share> {
        let mut share = Share { budget: self.clone(), bytes: 0 };
        share.grow(bytes).then_some(share)
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[must_use]
    pub fn grow(&mut self, bytes: usize) -> bool {
        let Budget { limit, used } = &*self.budget;
        let fits = used.fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|sum| sum <= limit));
        self.bytes += fits.map_or(0, |_| bytes);
        fits.is_ok()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
