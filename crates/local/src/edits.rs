//! Passes edits of manifests and local models on to the fleet, once their files are at rest.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::console::say;
use crate::error::Result;
use crate::fleet::Fleet;
use crate::plan::{Replan, Replanned};
use crate::status::Status;
use crate::watch::{Stamps, Watcher};

/// A file that has not changed for this long is taken to be whole.
const REST: Duration = Duration::from_millis(300);

pub(crate) struct Edits {
    replan: Replan,
    status: Status,
    watcher: Watcher,
    sources: Vec<PathBuf>,
    /// Of the sources, before they were last read.
    read: Stamps,
    /// Of the sources and then the models, at the last look.
    seen: Vec<Stamps>,
    next_look: Option<Instant>,
    has_warned: bool,
}

impl Edits {
    pub fn new((sources, replan): (Vec<PathBuf>, Replan), status: Status) -> Result<Self> {
        Ok(Self {
            replan,
            status,
            watcher: Watcher::new()?,
            read: Stamps::of_manifests(&sources),
            sources,
            seen: Vec::new(),
            next_look: Some(Instant::now()),
            has_warned: false,
        })
    }

    /// Returns when it is time to [`look`](Self::look). It may be cancelled.
    pub async fn until_due(&mut self) {
        if self.next_look.is_none() {
            self.watcher.touched().await;
        }
        sleep_until(*self.next_look.get_or_insert(Instant::now() + REST / 3)).await;
        self.next_look = None;
    }

    pub fn look(&mut self, fleet: &mut Fleet) {
        let manifests = Stamps::of_manifests(&self.sources);
        if self.seen.first() == Some(&manifests) && manifests.first_change(&self.read).is_some() {
            self.read = manifests;
            self.reread(fleet);
        }
        fleet.update(&self.seen);
        let now = [vec![Stamps::of_manifests(&self.sources)], fleet.stamps()].concat();
        if now != self.seen {
            self.next_look = Some(Instant::now() + REST);
        }
        self.seen = now;
        if let Err(error) = self.watcher.follow(self.seen.iter())
            && !std::mem::replace(&mut self.has_warned, true)
        {
            say(format_args!("{:?}", miette::Report::new(error)));
        }
    }

    fn reread(&mut self, fleet: &mut Fleet) {
        let Replanned { sources, plan } = (self.replan)();
        self.sources = sources;
        let plan = plan.and_then(|plan| match plan.check_names() {
            Ok(()) => Ok(plan),
            Err(error) => Err(error.to_string()),
        });
        let error = plan.map(|plan| fleet.apply(plan)).err();
        let earlier = std::mem::replace(&mut self.status.lock().manifest_error, error.clone());
        match error {
            // Any new file beside the manifests has them read again.
            Some(error) if earlier.as_ref() != Some(&error) => say(format_args!(
                "{error}\nThe edit is not applied; every service stays as it was"
            )),
            None if earlier.is_some() => say("The manifests are valid again"),
            _ => {}
        }
    }
}
