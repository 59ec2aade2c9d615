//! What all requests share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::{Mutex, RwLock};
use salver_http::Budget;
use tokio::sync::watch;

use crate::openai::StoredResponses;
use crate::peers::Peers;
use crate::table::Table;

/// The memory that requests' bodies may take, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Budgets {
    /// Of requests that wait for a pod.
    pub waiting: usize,
    /// Of requests that are read to find their model, or to be translated.
    pub reading: usize,
}

impl Default for Budgets {
    /// With everything else, these fit in a pod of 1 GiB.
    fn default() -> Self {
        Self {
            waiting: 512 << 20,
            reading: 256 << 20,
        }
    }
}

pub(crate) struct Shared {
    pub table: RwLock<Table>,
    pub peers: Arc<Peers>,
    pub responses: StoredResponses,
    pub reading_budget: Arc<Budget>,
    /// Signalled when a request finds no pod.
    pub demand: watch::Sender<()>,
    pub is_ready: AtomicBool,
    /// The digest of the token with which the operator proves itself.
    pub operator_digest: Mutex<Option<String>>,
}

impl Shared {
    pub fn new(budgets: Budgets) -> Self {
        let demand = watch::Sender::default();
        Self {
            table: RwLock::new(Table::new(Budget::new(budgets.waiting), demand.clone())),
            peers: Arc::default(),
            responses: StoredResponses::default(),
            reading_budget: Budget::new(budgets.reading),
            demand,
            is_ready: AtomicBool::new(false),
            operator_digest: Mutex::new(None),
        }
    }
}
