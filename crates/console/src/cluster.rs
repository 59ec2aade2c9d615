//! A cluster as a [`Source`], with the rights of the user's kubeconfig.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use parking_lot::Mutex;
use salver_call::{Access, Model};
use salver_inspect::logs::{self, Run};
use salver_inspect::status::StatusWatch;
use salver_inspect::traffic::{Gateways, Reading};
use salver_inspect::{Error, Reader, for_all};
use salver_plan::Key;
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, timeout_at};

use crate::source::{Listing, Log, Source};

/// A watch ends once no page has asked for it for this long.
const IDLE: Duration = Duration::from_secs(30);
const LOG_LINES: i64 = 200;
/// The newest ones.
const MOST_LOGS: usize = 12;

/// A namespace, and a service's name with its kind.
type Subject = (String, Option<String>);
type Latest = watch::Receiver<Option<Result<Arc<Listing>, Arc<Error>>>>;

pub struct ClusterSource {
    reader: Reader,
    /// The one to show to a user who may not see all.
    namespace: String,
    /// A key or a token, for the services that require one.
    credential: Option<String>,
    gateways: OnceCell<Gateways>,
    /// Each with when it was last asked for.
    watches: Arc<Mutex<HashMap<Subject, (Latest, Instant)>>>,
}

impl ClusterSource {
    pub fn new(reader: Reader, namespace: String, credential: Option<String>) -> ClusterSource {
        ClusterSource {
            reader,
            namespace,
            credential,
            gateways: OnceCell::new(),
            watches: Arc::default(),
        }
    }

    async fn watched(&self, subject: Subject) -> Result<Arc<Listing>, Error> {
        let mut latest = {
            let mut watches = self.watches.lock();
            let entry = watches.entry(subject);
            let (latest, asked) = entry.or_insert_with_key(|it| (self.start(it), Instant::now()));
            *asked = Instant::now();
            latest.clone()
        };
        let first = latest.wait_for(Option::is_some).await;
        match first.ok().and_then(|it| it.clone()) {
            Some(Ok(listing)) => Ok(listing),
            failure => Err(Error::Input(String::from_iter(
                failure.and_then(Result::err).map(|it| it.to_string()),
            ))),
        }
    }

    fn start(&self, subject: &Subject) -> Latest {
        let (sender, latest) = watch::channel(None);
        let (reader, watches) = (self.reader.clone(), Arc::clone(&self.watches));
        let (subject, own) = (subject.clone(), self.namespace.clone());
        tokio::spawn(async move {
            let deadline = || watches.lock().get(&subject).map(|(_, asked)| *asked + IDLE);
            let publish = |listing| drop(sender.send(Some(Ok(Arc::new(listing)))));
            let outcome = follow(&reader, &subject, own, deadline, publish).await;
            watches.lock().remove(&subject);
            if let Err(error) = outcome {
                let _ = sender.send(Some(Err(Arc::new(error))));
            }
        });
        latest
    }

    async fn log(&self, run: &Run) -> Result<Log, Error> {
        let part = run.part(Some(LOG_LINES), false);
        let lines = self.reader.client.log_lines(&run.pod, &run.container, part);
        let lines = async { lines.await?.try_collect().await }.await;
        Ok(Log {
            title: run.title(),
            lines: lines.unwrap_or_else(|error| vec![format!("This log cannot be read: {error}")]),
        })
    }
}

fn with_kind(key: &Key) -> String {
    format!("{}/{}", key.kind.plural(), key.name)
}

async fn follow(
    reader: &Reader,
    (namespace, name): &Subject,
    own_namespace: String,
    deadline: impl Fn() -> Option<Instant>,
    publish: impl Fn(Listing),
) -> Result<(), Error> {
    let mut only_namespace = None;
    let mut watch = match StatusWatch::start(reader, namespace, name.as_deref()).await {
        // That is how a denial is reported.
        Err(Error::Input(_)) if namespace.is_empty() => {
            StatusWatch::start(reader, only_namespace.insert(own_namespace), None).await?
        }
        started => started?,
    };
    loop {
        let services = match watch.services().await {
            Err(Error::NoSuchService(_)) => Vec::new(),
            services => services?,
        };
        publish(Listing {
            services,
            stale_cause: watch.stale_cause().map(str::to_owned),
            only_namespace: only_namespace.clone(),
        });
        loop {
            match deadline().filter(|it| *it > Instant::now()) {
                None => return Ok(()),
                Some(end) if timeout_at(end, watch.changed()).await.is_ok() => break,
                Some(_) => {}
            }
        }
    }
}

#[async_trait]
impl Source for ClusterSource {
    fn cluster(&self) -> Option<&Reader> {
        Some(&self.reader)
    }

    fn namespace(&self) -> &str {
        &self.namespace
    }

    async fn services(&self, namespace: &str) -> Result<Arc<Listing>, Error> {
        self.watched((namespace.to_owned(), None)).await
    }

    async fn service(&self, key: &Key) -> Result<Arc<Listing>, Error> {
        self.watched((key.namespace.clone(), Some(with_kind(key))))
            .await
    }

    async fn traffic(&self) -> Result<Reading, Error> {
        let gateways = self.gateways.get_or_init(|| Gateways::find(&self.reader));
        gateways.await.read("").await
    }

    async fn logs(&self, service: &Key) -> Result<Vec<Log>, Error> {
        let runs = logs::runs(&self.reader, service, false).await?;
        let newest = &runs[runs.len().saturating_sub(MOST_LOGS)..];
        for_all(Vec::from_iter(newest.iter().map(|run| self.log(run)))).await
    }

    async fn model(&self, service: &Key) -> Result<Model, salver_call::Error> {
        let (client, name) = (&self.reader.client, with_kind(service));
        let access = Access::open(
            client,
            &service.namespace,
            &name,
            self.credential.as_deref(),
        );
        Ok(Model::on_cluster(access.await?))
    }
}
