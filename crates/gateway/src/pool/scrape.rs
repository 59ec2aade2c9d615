//! Reads the engines' metrics, while a pool has prompts to schedule.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::member::Member;
use super::{Pool, State};
use crate::probe::get;
use crate::schedule::{Sample, ScrapeStart};

/// It is also how often a prompt that waits for a certain pod thinks again.
const INTERVAL: Duration = Duration::from_millis(100);
/// With fewer requests than this for a lone pod, there is nothing to choose or to order.
const FEW: u32 = 4;

impl Pool {
    pub(super) fn scrape_engines(self: &Arc<Self>, state: &mut State) {
        if !state.is_scraping && self.needs_metrics(state) {
            state.is_scraping = true;
            tokio::spawn(Arc::clone(self).keep_scraping());
        }
    }

    fn needs_metrics(&self, state: &State) -> bool {
        let is_lone = !self.has_choice() && !state.policy.is_scaled;
        state.meter.active >= if is_lone { FEW } else { 1 } || !state.queue.is_empty()
    }

    async fn keep_scraping(self: Arc<Self>) {
        while self.begin_scrapes() {
            sleep(INTERVAL).await;
        }
    }

    /// Returns whether to go on.
    fn begin_scrapes(self: &Arc<Self>) -> bool {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let port = state.http_port.unwrap_or(0);
        for (member, engine) in state.balancer.engines() {
            if let Some(start) = engine.begin_scrape(now) {
                tokio::spawn(Arc::clone(self).scrape(Arc::clone(member), port, start));
            }
        }
        state.advance_queue(now);
        state.is_scraping = self.needs_metrics(&state);
        state.is_scraping
    }

    async fn scrape(self: Arc<Self>, member: Arc<Member>, port: usize, start: ScrapeStart) {
        let response = get(member.upstream(port), "/metrics").await;
        let page = response.filter(|(status, _)| status.is_success());
        let sample = page.and_then(|(_, page)| Sample::parse(str::from_utf8(&page).ok()?));
        let (mut state, now) = (self.state.lock(), Instant::now());
        if let Some((scheduler, engine)) = state.balancer.engine(member.id) {
            let had_room = scheduler.has_room(engine, Default::default(), now);
            scheduler.note_scrape(engine, start, sample, now);
            if !had_room && scheduler.has_room(engine, Default::default(), now) {
                state.advance_queue(now);
            }
        }
    }
}
