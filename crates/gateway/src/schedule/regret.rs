//! What a prefix has lately lost by staying on the pods that have it.
//!
//! For one request, it seldom pays to read a long prefix on another pod. For a prefix that comes
//! again and again to a crowded or slow pod, it does. So each such request adds its loss to the
//! prefix, and the prefix spreads once the sum would have paid for that.

use std::time::Instant;

use hashlink::LinkedHashMap;

/// The seconds in which a loss fades to a third.
const FADING: f64 = 5.0;
const MOST_PREFIXES: usize = 1024;

/// By the last mark of each prefix.
#[derive(Default)]
pub(super) struct Regrets(LinkedHashMap<u64, (f64, Instant)>);

impl Regrets {
    pub fn get(&self, mark: u64, now: Instant) -> f64 {
        let faded = |(sum, at): &(f64, Instant)| sum * (-(now - *at).as_secs_f64() / FADING).exp();
        self.0.get(&mark).map_or(0.0, faded)
    }

    pub fn set(&mut self, mark: u64, seconds: f64, now: Instant) {
        self.0.insert(mark, (seconds, now));
        if self.0.len() > MOST_PREFIXES {
            self.0.pop_front();
        }
    }
}
