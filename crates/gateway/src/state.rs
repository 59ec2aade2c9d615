//! What all requests share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use salver_http::Budget;
use tokio::sync::watch;

use crate::exchange::Exchange;
use crate::keys::Keys;
use crate::openai::{LARGEST_BODY, StoredResponses};
use crate::peers::Peers;
use crate::record::Recorder;
use crate::table::Table;
use crate::users::Users;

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
    pub keys: Arc<Keys>,
    pub exchange: Arc<Exchange>,
    pub users: Users,
    /// Whether callers from outside must authenticate for a service whose owner has not said.
    pub requires_auth: AtomicBool,
    pub allowed_origins: RwLock<Vec<String>>,
    pub recorder: Recorder,
    /// By status code.
    pub denied: Family<[(&'static str, u16); 1], Counter>,
    pub reading_budget: Arc<Budget>,
    /// The part of that for callers who should have authenticated, and have not.
    pub strangers_budget: Arc<Budget>,
    /// The part that prompts may keep after they have been sent, so that they can be sent again.
    pub repeating_budget: Arc<Budget>,
    /// For copies of requests, and for the outputs that a release compares.
    pub comparing_budget: Arc<Budget>,
    /// Held while one of those is parsed.
    pub parsing: tokio::sync::Mutex<()>,
    /// Signalled when a request finds no pod.
    pub demand: watch::Sender<()>,
    pub is_ready: AtomicBool,
    /// The digest of the token with which the operator proves itself.
    pub operator_digest: Mutex<Option<String>>,
}

impl Shared {
    pub fn new(budgets: Budgets) -> Self {
        let demand = watch::Sender::default();
        let denied = Family::default();
        // A series that begins above zero would hide its first increase.
        for code in [401, 403, 429] {
            drop(denied.get_or_create(&[("code", code)]));
        }
        let reading_budget = Budget::new(budgets.reading);
        Self {
            table: RwLock::new(Table::new(Budget::new(budgets.waiting), demand.clone())),
            peers: Arc::default(),
            responses: StoredResponses::default(),
            keys: Arc::default(),
            exchange: Arc::default(),
            users: Users::default(),
            requires_auth: AtomicBool::new(false),
            allowed_origins: RwLock::default(),
            recorder: Recorder::default(),
            denied,
            strangers_budget: reading_budget.part(LARGEST_BODY * 3 / 2),
            repeating_budget: Budget::new(budgets.reading / 2),
            parsing: Default::default(),
            comparing_budget: Budget::new(budgets.reading / 4),
            reading_budget,
            demand,
            is_ready: AtomicBool::new(false),
            operator_digest: Mutex::new(None),
        }
    }
}
