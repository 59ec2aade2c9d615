//! An account of each service, for whoever shows it. It holds no variable and no argument.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use miette::Diagnostic;
use salver_api::traffic::Counters;
use salver_gateway::Gateway;
use salver_gateway::spec::ServiceId;
use serde::Serialize;

use crate::feed::Feed;
pub use crate::feed::{ComponentState, ComponentStatus};

const KEPT_LINES: usize = 500;
const LONGEST_LINE: usize = 2 << 10;

/// Clones are the same account. Give one to [`serve`](crate::serve), and read another.
#[derive(Clone, Default)]
pub struct Status(Arc<Mutex<Account>>);

#[derive(Default)]
pub(crate) struct Account {
    pub services: Vec<Tracked>,
    pub manifest_error: Option<String>,
    pub gateway: Option<Gateway>,
    pub origins: Origins,
}

/// What a service's URLs start with.
#[derive(Clone, Default)]
pub struct Origins {
    pub public: String,
    /// It has the same rules, and is always plain HTTP on loopback.
    pub plain: String,
}

pub(crate) struct Tracked {
    pub id: ServiceId,
    pub feed: Arc<Feed>,
    pub state: State,
    pub update: Option<State>,
    pub example_request: Option<String>,
    pub log: Log,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceStatus {
    /// Its namespace, name and kind.
    #[serde(flatten)]
    pub id: ServiceId,
    /// Of the version that gets the requests.
    pub state: State,
    /// Of a newer version that has not taken over: it is starting, or it has failed.
    pub update: Option<State>,
    /// Those that are called come before their callers.
    pub components: Vec<ComponentStatus>,
    pub example_request: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", tag = "phase")]
pub enum State {
    /// Its model is fetched, its server installed, or that server loads.
    Starting,
    /// It serves, or sleeps until a request.
    Ready,
    /// It has been ready, and a process of it has ended.
    Restarting,
    /// Only an edit starts it again.
    Failed {
        message: String,
        help: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogLine {
    /// Since the Unix epoch.
    pub millisecond: i64,
    /// A process's name, `setup` for an installer, or `salver`.
    pub source: String,
    pub text: String,
}

impl Status {
    /// In the order of the manifests.
    pub fn services(&self) -> Vec<ServiceStatus> {
        let of = |it: &Tracked| ServiceStatus {
            id: it.id.clone(),
            state: match &it.state {
                State::Ready if !it.feed.is_ready() => State::Restarting,
                state => state.clone(),
            },
            update: it.update.clone(),
            components: it.feed.components(),
            example_request: it.example_request.clone(),
        };
        self.lock().services.iter().map(of).collect()
    }

    /// The last lines of all versions of a service, the oldest first.
    pub fn log(&self, id: &ServiceId) -> Vec<LogLine> {
        let account = self.lock();
        let service = account.services.iter().find(|it| it.id == *id);
        service.map_or_else(Vec::new, |it| it.log.lines().iter().cloned().collect())
    }

    /// Why the manifests, as they are now, are not the ones served.
    pub fn manifest_error(&self) -> Option<String> {
        self.lock().manifest_error.clone()
    }

    pub fn origins(&self) -> Origins {
        self.lock().origins.clone()
    }

    pub fn traffic(&self) -> Vec<Counters> {
        let gateway = self.lock().gateway.clone();
        gateway.map_or_else(Vec::new, |it| it.traffic())
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Account> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    pub(crate) fn failed(error: &dyn Diagnostic) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::Failed {
            message: causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")),
            help: error.help().map(|help| help.to_string()),
        }
    }
}

tokio::task_local! {
    static CURRENT: Log;
}

/// One service's recent lines.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<VecDeque<LogLine>>>);

impl Log {
    /// That of the service for which this task works.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Keeps what `work` says, and what the processes that it starts print.
    pub fn keep<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    pub fn keep_during<T>(&self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self.clone(), work)
    }

    pub fn push(&self, source: &str, text: &str) {
        let mut lines = self.lines();
        if lines.len() == KEPT_LINES {
            lines.pop_front();
        }
        lines.push_back(LogLine {
            millisecond: Timestamp::now().as_millisecond(),
            source: source.to_owned(),
            text: text[..text.floor_char_boundary(LONGEST_LINE)].to_owned(),
        });
    }

    fn lines(&self) -> MutexGuard<'_, VecDeque<LogLine>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
