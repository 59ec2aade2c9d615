//! A copy of a request for the new version, whose output is compared and thrown away.
//!
//! It goes straight to a pod, and through no other stage. So it is in no metric or log, costs no key
//! anything, and is no load that a component scales on.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request};
use salver_analysis::output::{self, Output};
use salver_analysis::{Pair, Side};
use salver_http::{Body, BodyError, Buffer, Tap, read_within};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::timeout;

use super::judge::{self, Instances};
use super::{COPY, LARGEST_OUTPUT, is_error, parse};
use crate::context::Context;
use crate::pool::{Comparison, Member};
use crate::stages::fallback::wants_output;
use crate::state::Shared;
use crate::table::Destination;

/// A copy may take this long, or [`PATIENCE`] times as long as its original if that is more.
const LEAST_WAIT: Duration = Duration::from_secs(60);
const PATIENCE: u32 = 20;
const LARGEST_REQUEST: usize = 4 << 20;
/// Of a response, the rest are not compared.
const MOST_ROWS: usize = 1000;

/// Why a pair was not compared.
type Skipped = &'static str;
pub(super) const TOO_LARGE: Skipped = "a body was too large";
const UNREADABLE: Skipped = "the stable version's response is no JSON";
const NO_SECOND_RUN: Skipped = "a second run failed";

pub(super) struct RequestCopy {
    head: Request<()>,
    /// It comes once the stable version has read it all.
    body: oneshot::Receiver<Bytes>,
    destination: Destination,
    stable: Arc<Member>,
    candidate: Arc<Member>,
    _place: OwnedSemaphorePermit,
}

/// Collects a request's body on its way to the stable version.
struct Collector(Buffer, oneshot::Sender<Bytes>);

impl Tap for Collector {
    fn add(mut self, data: &[u8]) -> Option<Self> {
        self.0.push(data).ok().map(|()| self)
    }

    fn end(self, _trailers: Option<&HeaderMap>) {
        let _ = self.1.send(self.0.freeze());
    }
}

enum Failure {
    Failed,
    TooLarge,
}

impl RequestCopy {
    pub fn begin(
        shared: &Shared,
        context: &mut Context,
        destination: &Destination,
        comparison: &Comparison,
        stable: &Arc<Member>,
    ) -> Option<Self> {
        let percent = comparison.copies()?.percent.unwrap_or(100);
        // It may store a response, or go on from one that only the stable version has.
        let has_effects = context.hints.member.is_some()
            || context.prompt.as_ref().is_some_and(|it| !it.is_repeatable);
        // One gateway alone can keep to a limit without asking the others.
        let is_anothers = destination.component().policy.concurrency.is_some()
            && shared.peers.owner(destination.pool().id).is_some();
        if !wants_output(context) || has_effects || is_anothers || fastrand::i32(..100) >= percent {
            return None;
        }
        let (candidate, _place) = comparison.target()?;
        let request = &mut context.request;
        let Ok(buffer) =
            Buffer::for_body(request.body(), &shared.comparing_budget, LARGEST_REQUEST)
        else {
            comparison.evidence.lock().skip_pair(TOO_LARGE);
            return None;
        };
        let (sender, body) = oneshot::channel();
        let collector = Some(Collector(buffer, sender));
        match request.body().try_clone() {
            // It must stay a body that can be sent again.
            Some(clone) => drop(tokio::spawn(clone.tapped(collector).read(LARGEST_REQUEST))),
            None => *request.body_mut() = mem::take(request.body_mut()).tapped(collector),
        }
        let mut head = Request::new(());
        (*head.method_mut(), *head.uri_mut()) = (request.method().clone(), request.uri().clone());
        (*head.version_mut(), *head.headers_mut()) = (request.version(), request.headers().clone());
        head.headers_mut().remove(http::header::ACCEPT_ENCODING);
        Some(Self {
            head,
            body,
            destination: destination.clone(),
            stable: Arc::clone(stable),
            candidate,
            _place,
        })
    }

    /// `original` is the stable version's output. A request that failed there is copied too, so that
    /// the two shares of errors are of the same requests.
    pub async fn run(
        mut self,
        shared: Arc<Shared>,
        comparison: Arc<Comparison>,
        original: Option<Bytes>,
        took: Duration,
    ) {
        let Ok(Ok(body)) = timeout(LEAST_WAIT, &mut self.body).await else {
            return comparison.evidence.lock().skip_pair(TOO_LARGE);
        };
        let run = Run {
            copy: &self,
            shared: &shared,
            body,
            limit: LEAST_WAIT.max(took * PATIENCE),
        };
        let output = run.send(&self.candidate).await;
        let is_error = matches!(output, Err(Failure::Failed));
        for (side, is_error) in [
            (Side::Stable, original.is_none()),
            (Side::Candidate, is_error),
        ] {
            (comparison.evidence.lock()).add_request(side as usize, is_error);
        }
        let pair = match (original, output) {
            (Some(original), Ok(output)) => run.pair(&comparison, original, output).await,
            (Some(_), Err(Failure::TooLarge)) => Err(TOO_LARGE),
            _ => return,
        };
        match pair {
            Ok(pair) => comparison.evidence.lock().add_pair(pair),
            Err(cause) => comparison.evidence.lock().skip_pair(cause),
        }
    }
}

struct Run<'a> {
    copy: &'a RequestCopy,
    shared: &'a Shared,
    body: Bytes,
    limit: Duration,
}

impl Run<'_> {
    async fn send(&self, member: &Member) -> Result<Bytes, Failure> {
        let mut request = (self.copy.head.clone()).map(|()| Body::whole(self.body.clone()));
        request.headers_mut().insert(COPY, member.copy_mark.clone());
        let exchange = async {
            let upstream = member.upstream(self.copy.destination.port_for(false));
            let response = upstream.send(request).await.ok();
            let response = response.filter(|it| !is_error(it.status()));
            let body = response.ok_or(Failure::Failed)?.into_body();
            let reading = read_within(&self.shared.comparing_budget, body, LARGEST_OUTPUT);
            reading.await.map_err(|error| match error {
                BodyError::TooLarge(_) | BodyError::NoRoom => Failure::TooLarge,
                _ => Failure::Failed,
            })
        };
        (timeout(self.limit, exchange).await).unwrap_or(Err(Failure::Failed))
    }

    async fn pair(
        &self,
        comparison: &Arc<Comparison>,
        mut first: Bytes,
        mut other: Bytes,
    ) -> Result<Pair, Skipped> {
        let (copy, original, is_same) = (self.copy, first.clone(), first == other);
        let is_generated = move || Some(matches!(rows(&original)?[..], [Output::Generated(_), ..]));
        let mut second = None;
        match parse(self.shared, is_generated).await.flatten() {
            None if !is_same => return Err(UNREADABLE),
            None | Some(false) => {}
            Some(true) => {
                // Where a second run could keep a caller waiting, the new version makes it.
                let is_busy = copy.destination.pool().has_queue()
                    || copy.destination.component().policy.concurrency.is_some();
                let mut member = &copy.stable;
                if is_busy {
                    member = &copy.candidate;
                    mem::swap(&mut first, &mut other);
                }
                second = Some(self.send(member).await.map_err(|_| NO_SECOND_RUN)?);
            }
        }
        let read = move || {
            let read = |body: &Bytes| rows(body).unwrap_or_default();
            (read(&first), read(&other), second.as_ref().map(read))
        };
        if let Some(name) = comparison.copies().and_then(|it| it.judge.as_ref()) {
            let request = self.body.clone();
            let instances = parse(self.shared, move || Instances::of(&request, read())).await;
            let asking = judge::ask(
                self.shared,
                &copy.destination,
                name,
                instances.ok_or(UNREADABLE)?,
            );
            return (timeout(self.limit, asking).await).unwrap_or(Err(judge::NO_SCORE));
        }
        let comparison = Arc::clone(comparison);
        let judging = move || {
            let (first, other, second) = read();
            Pair::of(&first, &other, second.as_deref(), &comparison.tolerance)
        };
        parse(self.shared, judging).await.ok_or(UNREADABLE)
    }
}

fn rows(body: &[u8]) -> Option<Vec<Output>> {
    let mut rows = output::read(body).ok()?;
    rows.truncate(MOST_ROWS);
    rows.shrink_to_fit();
    Some(rows)
}
