//! How many replicas an awake workload should have. It grows within seconds, and shrinks with
//! care.

use std::collections::VecDeque;
use std::time::Duration;

use salver_api::gateway::ScaleTarget;
use salver_gateway::report::Load;
use salver_plan::gateway::Scaled;
use tokio::time::Instant;

/// The load is averaged over this, since reports and ticks are not in step.
const SMOOTHING: Duration = Duration::from_secs(5);
/// The longest that a replica outlasts the need for it, but for the last one.
const SETTLING: Duration = Duration::from_secs(60);
/// Without it, a load right on the target would ask for one more.
const TOLERANCE: f64 = 1.1;
/// How full an engine should be. The rest takes bursts, and what comes while a new pod loads.
const FULLNESS: f64 = 0.8;

pub(super) struct Demand {
    /// What sets the count, summed over the gateways.
    pub load: Load,
    /// Whether a gateway had a request for the component that keeps the workload awake.
    pub is_needed: bool,
    pub elapsed: Duration,
    /// Whether every gateway was heard.
    pub is_known: bool,
}

/// Adds one more report. Each gateway gives its own share of the pressure.
pub(super) fn add(sum: &mut Load, load: Load) {
    sum.begun = sum.begun.saturating_add(load.begun);
    sum.busy += load.busy;
    if let Some(pressure) = load.pressure {
        *sum.pressure.get_or_insert(0.0) += pressure;
    }
}

pub(super) struct History {
    last_needed: Instant,
    /// Each tick's end and length, and the replica-seconds that its load asked for.
    loads: VecDeque<(Instant, Duration, f64)>,
    /// What was wanted, and when.
    wishes: VecDeque<(Instant, i32)>,
}

impl History {
    pub fn new(now: Instant) -> History {
        History {
            last_needed: now,
            loads: VecDeque::new(),
            wishes: VecDeque::new(),
        }
    }

    pub fn decide(&mut self, now: Instant, demand: &Demand, scaled: &Scaled) -> i32 {
        let (scaling, load) = (&scaled.scaling, demand.load);
        let pressure = load.pressure.filter(|_| scaling.follows_pressure);
        let amount = match (pressure, scaling.target) {
            (Some(pressure), _) => pressure / FULLNESS,
            (None, ScaleTarget::Concurrency(target)) => load.busy / f64::from(target.max(1)),
            (None, ScaleTarget::Rps(target)) => load.begun as f64 / f64::from(target.max(1)),
        };
        let is_first = self.wishes.is_empty();
        self.loads.push_back((now, demand.elapsed, amount));
        self.loads.retain(|(when, ..)| now - *when < SMOOTHING);
        let (time, amount) = self.loads.iter().fold((0.0, 0.0), |sum, tick| {
            (sum.0 + tick.1.as_secs_f64(), sum.1 + tick.2)
        });
        let need = amount / time.max(1.0) * f64::from(scaling.percent) / 100.0;
        let is_close =
            need > f64::from(scaled.replicas) && need <= f64::from(scaled.replicas) * TOLERANCE;
        let wish = if is_close {
            scaled.replicas
        } else {
            need.ceil() as i32
        };

        // Silence is not idleness, and neither is the time before this leader began to listen.
        let is_unsure = is_first || !demand.is_known;
        self.wishes.push_back((
            now,
            if is_unsure {
                wish.max(scaled.replicas)
            } else {
                wish
            },
        ));
        let idle = Duration::from_secs(scaling.idle.into());
        self.wishes
            .retain(|(when, _)| now - *when < idle.clamp(SMOOTHING, SETTLING));
        if is_unsure || demand.is_needed || scaled.is_loading || !scaled.has_ready_pod {
            self.last_needed = now;
        }
        let peak = self
            .wishes
            .iter()
            .map(|(_, wish)| *wish)
            .max()
            .unwrap_or_default();
        let wanted = if now - self.last_needed >= idle {
            0
        } else {
            peak.max(1)
        }
        .min(scaling.max)
        .max(scaling.min);
        if scaled.is_loading {
            wanted.max(scaled.replicas)
        } else {
            wanted
        }
    }
}

#[cfg(test)]
mod tests {
    use salver_api::gateway::Scaling;

    use super::*;

    struct Story {
        now: Instant,
        history: History,
        scaled: Scaled,
        is_known: bool,
        /// The full pods that the requests amount to, if the engines say.
        pressure: Option<f64>,
    }

    impl Story {
        fn new(target: ScaleTarget) -> Story {
            let scaling = Scaling {
                of: String::new(),
                sized_by: None,
                follows_pressure: false,
                percent: 100,
                min: 0,
                max: 5,
                target,
                idle: 30,
            };
            let (now, scaled) = (
                Instant::now(),
                Scaled {
                    scaling,
                    replicas: 1,
                    has_ready_pod: true,
                    is_loading: false,
                },
            );
            Story {
                now,
                history: History::new(now),
                scaled,
                is_known: true,
                pressure: None,
            }
        }

        /// The count after `seconds` in each of which `requests` began and took the whole second.
        fn after(&mut self, seconds: u32, requests: u32) -> i32 {
            for _ in 0..seconds {
                let elapsed = Duration::from_secs(1);
                let load = Load {
                    begun: requests.into(),
                    busy: requests.into(),
                    pressure: self.pressure.filter(|_| requests > 0),
                };
                self.now += elapsed;
                let demand = Demand {
                    load,
                    is_needed: requests > 0,
                    elapsed,
                    is_known: self.is_known,
                };
                self.scaled.replicas = self.history.decide(self.now, &demand, &self.scaled);
            }
            self.scaled.replicas
        }
    }

    #[test]
    fn it_follows_the_load_up_to_its_maximum_and_then_sleeps() {
        for target in [ScaleTarget::Concurrency(10), ScaleTarget::Rps(10)] {
            let mut story = Story::new(target);
            assert_eq!(
                [story.after(10, 10), story.after(5, 28), story.after(5, 500)],
                [1, 3, 5]
            );
            assert_eq!([story.after(20, 1), story.after(20, 1)], [5, 1]);
            assert_eq!([story.after(29, 0), story.after(1, 0)], [1, 0]);
        }
    }

    #[test]
    fn an_llm_follows_how_full_its_engines_are_and_its_requests_where_they_do_not_say() {
        let mut story = Story::new(ScaleTarget::Concurrency(100));
        story.scaled.scaling.follows_pressure = true;
        let mut after = |seconds, requests, pressure| {
            story.pressure = pressure;
            story.after(seconds, requests)
        };
        assert_eq!(after(60, 400, Some(0.8)), 1, "many short prompts");
        assert_eq!(after(5, 6, Some(2.0)), 3, "a few long ones");
        assert_eq!(after(60, 6, Some(2.6)), 3, "within the tolerance");
        assert_eq!(after(5, 6, Some(2.7)), 4);
        assert_eq!(after(60, 150, None), 2);
        assert_eq!(after(30, 0, None), 0);
    }

    #[test]
    fn pressure_is_summed_over_the_gateways_that_give_one() {
        let mut sum = Load::default();
        let sums = [None, Some(0.5), None, Some(1.0)].map(|pressure| {
            add(
                &mut sum,
                Load {
                    begun: 1,
                    busy: 2.0,
                    pressure,
                },
            );
            sum.pressure
        });
        assert_eq!(sums, [None, Some(0.5), Some(0.5), Some(1.5)]);
        assert_eq!((sum.begun, sum.busy), (4, 8.0));
    }

    #[test]
    fn an_owners_target_beats_the_engines_pressure() {
        let mut story = Story::new(ScaleTarget::Concurrency(10));
        story.pressure = Some(4.0);
        assert_eq!(story.after(10, 15), 2);
    }

    #[test]
    fn a_workload_that_does_not_sleep_stays_between_its_bounds() {
        let mut story = Story::new(ScaleTarget::Concurrency(10));
        story.scaled.scaling.min = 2;
        assert_eq!(
            [story.after(1, 0), story.after(5, 500), story.after(1000, 0)],
            [2, 5, 2]
        );
    }

    #[test]
    fn a_silent_gateway_is_not_an_idle_one() {
        let mut story = Story::new(ScaleTarget::Concurrency(10));
        story.after(10, 30);
        story.is_known = false;
        assert_eq!([story.after(1000, 0), story.after(5, 40)], [3, 4]);
        story.is_known = true;
        assert_eq!([story.after(29, 0), story.after(1, 0)], [4, 0]);
    }

    #[test]
    fn a_pod_that_is_loading_or_failing_stays() {
        let mut story = Story::new(ScaleTarget::Concurrency(10));
        (story.scaled.replicas, story.scaled.is_loading) = (2, true);
        assert_eq!(story.after(1000, 0), 2);
        (story.scaled.is_loading, story.scaled.has_ready_pod) = (false, false);
        assert_eq!(story.after(1000, 0), 1);
    }
}
