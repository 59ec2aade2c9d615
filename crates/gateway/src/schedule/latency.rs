//! How long an engine takes to a first token, learned from those that it has given.
//!
//! Engines differ a hundredfold in speed, and in whether one prompt delays the next, so no fixed
//! weights would do. Each observation multiplies each weight by a power of the error, in proportion
//! to that weight's part in the forecast. So weights stay positive, and their scale does not matter.

use std::time::Instant;

/// What an engine has to do before a first token.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    pub uncached: u64,
    /// The uncached tokens of the prompts before it.
    pub backlog: u64,
    pub running: u32,
    pub loads_adapter: bool,
}

/// The seconds for each of [`Work::terms`], on a usual GPU.
const PRIOR: [f64; 6] = [0.03, 1e-4, 5e-5, 1e-3, 1e-6, 0.02];
const RATE: f64 = 0.3;
const LEAST_SCALE_RATE: f64 = 0.02;
const POD_RATE: f64 = 0.2;
/// Pods that differ by less than this logarithm count as equally fast.
const NOISE: f64 = 0.25;
/// The seconds in which a pod's slowdown fades to a third, so that a slow pod is tried again.
const FADING: f64 = 30.0;

impl Work {
    fn terms(self) -> [f64; 6] {
        let (uncached, running) = (self.uncached as f64, f64::from(self.running));
        let (backlog, adapter) = (self.backlog as f64, f64::from(self.loads_adapter));
        [1.0, uncached, backlog, running, uncached * running, adapter]
    }
}

/// As a logarithm. It is bounded, since a prompt that the engine has evicted can be any amount late.
fn error(observed: f64, expected: f64) -> f64 {
    (observed / expected).ln().clamp(-1.0, 1.0)
}

pub(super) struct Latency {
    weights: [f64; 6],
    observations: u64,
}

impl Default for Latency {
    fn default() -> Self {
        Self {
            weights: PRIOR,
            observations: 0,
        }
    }
}

impl Latency {
    pub fn of(&self, work: Work) -> f64 {
        let parts = work.terms().into_iter().zip(self.weights);
        parts.map(|(term, weight)| term * weight).sum()
    }

    pub fn of_tokens(&self, uncached: u64) -> f64 {
        uncached as f64 * self.weights[1]
    }

    pub fn of_backlog(&self, tokens: u64) -> f64 {
        tokens as f64 * self.weights[2]
    }

    /// `observed` is of a pod with this `slowdown`.
    pub fn learn(&mut self, work: Work, observed: f64, slowdown: f64) {
        let whole = self.of(work);
        // At first, what is most likely wrong is the scale of them all.
        let rate = (2.0 / (4.0 + self.observations as f64)).max(LEAST_SCALE_RATE);
        let (common, own) = (
            rate * error(observed, whole),
            RATE * error(observed, whole * slowdown),
        );
        for ((weight, term), prior) in self.weights.iter_mut().zip(work.terms()).zip(PRIOR) {
            let learned = *weight * (common + own * term * *weight / whole).exp();
            // One that had vanished could never grow again.
            *weight = learned.clamp(prior / 100.0, prior * 10_000.0);
        }
        self.observations += 1;
    }

    pub fn is_informed(&self) -> bool {
        self.observations >= 16
    }
}

/// How much slower one pod is than the others: the logarithm, and when that was learned.
#[derive(Default)]
pub(super) struct Slowdown(Option<(f64, Instant)>);

impl Slowdown {
    fn logarithm(&self, now: Instant) -> f64 {
        let faded = |(log, at): (f64, Instant)| log * (-(now - at).as_secs_f64() / FADING).exp();
        self.0.map_or(0.0, faded)
    }

    pub fn at(&self, now: Instant) -> f64 {
        let logarithm = self.logarithm(now);
        (logarithm - logarithm.clamp(-NOISE, NOISE)).exp()
    }

    /// `usual` is what any pod would have been expected to take.
    pub fn learn(&mut self, observed: f64, usual: f64, now: Instant) {
        let earlier = self.logarithm(now);
        let learned = earlier + POD_RATE * error(observed, usual * earlier.exp());
        self.0 = Some((learned.clamp(-5.0, 5.0), now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_learns_engines_of_any_speed_whether_or_not_their_prompts_queue() {
        for (seed, scale, queues) in [(1, 0.2, 1.0), (2, 1.0, 0.0), (3, 100.0, 1.0)] {
            let (mut random, mut latency) = (fastrand::Rng::with_seed(seed), Latency::default());
            let mut errors = Vec::new();
            for _ in 0..600 {
                let work = Work {
                    uncached: 1 << random.u32(4..14),
                    backlog: random.u64(..2) << random.u32(4..14),
                    running: random.u32(..16),
                    loads_adapter: false,
                };
                let tokens = work.uncached as f64 + queues * work.backlog as f64;
                let observed = scale * (0.05 + 2e-4 * tokens);
                errors.push(error(observed, latency.of(work)).abs());
                latency.learn(work, observed, 1.0);
            }
            let lately = errors[500..].iter().sum::<f64>() / 100.0;
            assert!(lately < 0.1, "seed {seed}: {lately}");
        }
    }
}
