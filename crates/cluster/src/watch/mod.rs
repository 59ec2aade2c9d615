//! List-and-watch: follows a collection for ever, and says when it has fallen behind.
//!
//! It differs from client-go's reflector in two ways, both because requests are routed by what it
//! reports. It notices a silent connection within about ten seconds, and retries every few seconds
//! however long the server is away. And after any failure it lists again, since a resumed watch
//! does not say when it has caught up.

mod changes;
mod event;

use std::collections::{HashSet, VecDeque};
use std::mem;
use std::time::Duration;

use changes::{ChangeType, Changes};
pub use event::{Event, ObjectName, RawObject};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use http::{Request, Response, Version};
use kube::client::Body;
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep, timeout};

use crate::backoff;
use crate::client::{Client, PAGE_SIZE, Page};
use crate::collection::Collection;
use crate::connect::OwnConnection;
use crate::error::ApiError;

/// The time for one page. It doubles after each timeout, up to the server's own limit of a minute.
const PAGE_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// The time for the headers of a watch.
const START_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a watch request lasts over HTTP/2, where pings reveal silence.
const LONG_WATCH: Duration = Duration::from_secs(290);
/// How long it lasts through a proxy that speaks only HTTP/1.1. There, the only sign of silence is
/// a response that does not end on time.
const SHORT_WATCH: Duration = Duration::from_secs(10);
const END_GRACE: Duration = Duration::from_secs(3);
/// A watch that ends sooner counts towards the backoff, so that nothing can make it spin.
const HEALTHY_WATCH: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(4);
/// How often to look for a kind that the cluster lacks, without and with news of CRDs.
const ABSENT_RETRY: Duration = Duration::from_secs(10);
const ABSENT_RETRY_WITH_NEWS: Duration = Duration::from_secs(600);

pub struct Watch {
    client: Client,
    collection: Collection,
    is_metadata_only: bool,
    crd_changes: Option<Receiver<()>>,

    state: State,
    events: VecDeque<Event>,
    /// The objects that were last reported as applied.
    known: HashSet<ObjectName>,
    /// Those of them that the list under way has not yet repeated.
    unlisted: HashSet<ObjectName>,
    resource_version: String,
    has_pings: bool,
    /// Whether the last event said that the cluster lacks the kind.
    is_absent: bool,
    failures: u32,
    page_timeout: Duration,
}

enum State {
    /// The next request is for the first page, or for the one after this token.
    List(Option<String>),
    StartWatch,
    Watching {
        changes: Changes,
        since: Instant,
    },
    /// Waits before the next list.
    BackOff,
    /// Waits for the kind to be installed.
    Absent,
}

impl Watch {
    /// Nothing is requested until the first event is asked for.
    pub fn new(client: &Client, collection: Collection) -> Watch {
        Watch {
            client: client.clone(),
            collection,
            is_metadata_only: false,
            crd_changes: None,
            state: State::List(None),
            events: VecDeque::new(),
            known: HashSet::new(),
            unlisted: HashSet::new(),
            resource_version: String::new(),
            has_pings: false,
            is_absent: false,
            failures: 0,
            page_timeout: PAGE_TIMEOUT,
        }
    }

    /// Has the server send only each object's `metadata`.
    pub fn metadata_only(mut self) -> Watch {
        self.is_metadata_only = true;
        self
    }

    /// Looks for a kind that the cluster lacks when `changes` says that some CRD has changed, and
    /// otherwise only rarely.
    pub fn with_crd_changes(mut self, changes: Receiver<()>) -> Watch {
        self.crd_changes = Some(changes);
        self
    }

    /// Whether the object exists, as of the last [`Event::Synced`] or any event since.
    pub fn contains(&self, name: &ObjectName) -> bool {
        self.known.contains(name)
    }

    /// A stream that never ends. Unlike [`Watch::next`], it loses no progress in a `select!`.
    pub fn into_stream(self) -> BoxStream<'static, Event> {
        stream::unfold(self, |mut watch| async move {
            let event = watch.next().await;
            Some((event, watch))
        })
        .boxed()
    }

    /// Dropping the future drops the request under way.
    pub async fn next(&mut self) -> Event {
        loop {
            if let Some(event) = self.events.pop_front() {
                return event;
            }
            if let Err(error) = self.step().await {
                self.fail(error);
            }
        }
    }

    async fn step(&mut self) -> Result<(), ApiError> {
        match &mut self.state {
            State::List(continue_token) => {
                let continue_token = continue_token.clone();
                self.list_page(continue_token).await?;
            }
            State::StartWatch => self.start_watch().await?,
            State::Watching { changes, since } => {
                let change = changes.next().await;
                let is_healthy = since.elapsed() >= HEALTHY_WATCH;
                if is_healthy {
                    self.failures = 0;
                }
                match change? {
                    Some((change, object)) => self.record(change, object),
                    None => {
                        if !is_healthy {
                            self.back_off().await;
                        }
                        self.state = State::StartWatch;
                    }
                }
            }
            State::BackOff => {
                self.back_off().await;
                self.state = State::List(None);
            }
            State::Absent => {
                self.await_crd().await;
                self.state = State::List(None);
            }
        }
        Ok(())
    }

    async fn list_page(&mut self, continue_token: Option<String>) -> Result<(), ApiError> {
        if continue_token.is_none() {
            self.unlisted.clone_from(&self.known);
        }
        let params = self.collection.page(PAGE_SIZE, continue_token);
        let request = if self.is_metadata_only {
            self.collection.request.list_metadata(&params)?
        } else {
            self.collection.request.list(&params)?
        };
        let page_timeout = self.page_timeout;
        let read = async {
            let body = self.open(request).await?.into_body();
            Ok::<_, ApiError>(body.collect_bytes().await?)
        };
        let body = timeout(page_timeout, read).await;
        let body = body.inspect_err(|_| {
            self.page_timeout = LONGEST_PAGE_TIMEOUT.min(page_timeout * 2);
        })??;

        let page: Page = serde_json::from_slice(&body)?;
        for item in page.items.unwrap_or_default() {
            let object = RawObject::parse(item)?;
            self.unlisted.remove(&object.name);
            self.record(ChangeType::Added, object);
        }
        if page.metadata.continue_token.is_empty() {
            self.resource_version = page.metadata.resource_version;
            self.finish_list(true);
            self.state = State::StartWatch;
        } else {
            self.state = State::List(Some(page.metadata.continue_token));
        }
        Ok(())
    }

    fn finish_list(&mut self, is_served: bool) {
        for name in mem::take(&mut self.unlisted) {
            self.known.remove(&name);
            self.events.push_back(Event::Deleted {
                name,
                last_state: None,
            });
        }
        self.events.push_back(Event::Synced { is_served });
        self.is_absent = !is_served;
        self.page_timeout = PAGE_TIMEOUT;
    }

    async fn start_watch(&mut self) -> Result<(), ApiError> {
        self.events.shrink_to(1);
        let duration = backoff::spread(if self.has_pings {
            LONG_WATCH
        } else {
            SHORT_WATCH
        });
        let params = self.collection.watch_for(duration.as_secs() as u32);
        let version = &self.resource_version;
        let request = if self.is_metadata_only {
            self.collection.request.watch_metadata(&params, version)?
        } else {
            self.collection.request.watch(&params, version)?
        };
        let response = timeout(START_TIMEOUT, self.open(request)).await??;
        let since = Instant::now();
        let changes = Changes::new(response.into_body(), since + duration + END_GRACE);
        self.state = State::Watching { changes, since };
        Ok(())
    }

    fn record(&mut self, change: ChangeType, object: RawObject) {
        self.resource_version.clone_from(&object.resource_version);
        match change {
            ChangeType::Added | ChangeType::Modified => {
                if !self.known.contains(&object.name) {
                    self.known.insert(object.name.clone());
                }
                self.events.push_back(Event::Applied(object));
            }
            ChangeType::Deleted => {
                self.known.remove(&object.name);
                self.events.push_back(Event::Deleted {
                    name: object.name.clone(),
                    last_state: Some(object),
                });
            }
            ChangeType::Bookmark | ChangeType::Error => {}
        }
    }

    fn fail(&mut self, error: ApiError) {
        if error.is_not_found() {
            if !self.is_absent {
                self.unlisted.clone_from(&self.known);
                self.finish_list(false);
            }
            self.state = State::Absent;
            return;
        }
        // An expired version is routine, as when a CRD changes, and the next list follows at once.
        if !error.is_expired() {
            self.events.push_back(Event::Stale(error));
            self.is_absent = false;
        }
        self.state = State::BackOff;
    }

    async fn back_off(&mut self) {
        sleep(backoff::delay(self.failures, LONGEST_RETRY)).await;
        self.failures = self.failures.saturating_add(1);
    }

    async fn await_crd(&mut self) {
        let Some(changes) = &mut self.crd_changes else {
            return sleep(backoff::spread(ABSENT_RETRY)).await;
        };
        // A CRD is served only a moment after it is announced, hence the quick retries after each.
        let delay = backoff::delay(self.failures, ABSENT_RETRY_WITH_NEWS);
        self.failures = tokio::select! {
            Ok(()) = changes.changed() => 0,
            () = sleep(delay) => self.failures.saturating_add(1),
        };
    }

    async fn open(&mut self, mut request: Request<Vec<u8>>) -> Result<Response<Body>, ApiError> {
        request.extensions_mut().insert(OwnConnection);
        let response = self.client.open(request).await?;
        self.has_pings = response.version() == Version::HTTP_2;
        Ok(response)
    }
}
