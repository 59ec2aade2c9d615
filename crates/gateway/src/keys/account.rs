//! Whether a key may make one more request, as a pure function of its ledger and the time.
//!
//! Gateways tell each other of their usage a moment late. So each spends at most its share of what
//! it knows to be left, and asks the others before it spends more. Far from a limit no request
//! waits for that, and close to one every request does.

use jiff::Timestamp;

use crate::ledger::{Counts, Ledger, Minutes, Month, Row, add_to_rows, end_of};
use crate::spec::{Limits, Period};

#[derive(Default)]
pub(super) struct Account {
    pub ledger: Ledger,
    /// What this gateway has counted since it last told the others.
    pub unshared: Counts,
    /// Whether it has ever heard from them. The store alone is seconds behind.
    pub has_exchanged: bool,
    /// It is in the list of those to tell them of.
    pub is_queued: bool,
    /// For the requests under way.
    pub reserved: Demand,
    /// All that this process has counted, for metrics.
    pub lifetime: Vec<Row>,
}

/// The tokens that are set aside for a request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Demand {
    /// Its estimated prompt, which counts against a rate.
    pub prompt: u64,
    /// With all the output that it allows, which counts against a budget.
    pub most: u64,
}

impl Demand {
    /// No model writes more, and no sum of these can overflow.
    const MOST_OUTPUT: u64 = 1 << 20;

    pub fn new(prompt: u64, most_output: Option<u64>) -> Self {
        let most = prompt + most_output.unwrap_or(0).min(Self::MOST_OUTPUT);
        Self { prompt, most }
    }
}

/// What bears on one request, besides its key.
#[derive(Clone, Copy)]
pub(crate) struct Occasion {
    pub now: Timestamp,
    pub uses_tokens: bool,
    pub gateways: u64,
    /// The other gateways have been asked since the request came.
    pub has_asked: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Denial {
    /// The other gateways may have used what is left.
    MustAsk,
    Reached(Reached),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{limit}; try again in {seconds} s")]
pub(crate) struct Reached {
    pub limit: Limit,
    pub seconds: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Limit {
    #[error("this key has reached its limit of {0} requests a minute")]
    Requests(u64),
    #[error("this key has reached its limit of {0} tokens a minute")]
    Tokens(u64),
    #[error("this key has spent its budget of {0} tokens a {period}", period = .1.noun())]
    Budget(u64, Period),
    #[error("this key's requests under way may use all the tokens that it has left")]
    Reserved,
}

impl Account {
    pub fn add(&mut self, now: i64, service: &str, model: &str, counts: Counts) {
        self.ledger.add(now, service, model, counts);
        self.unshared += counts;
        let name = (Month::default(), service, model);
        add_to_rows(&mut self.lifetime, name, counts);
    }

    pub fn check(&self, limits: &Limits, occasion: Occasion) -> Result<(), Denial> {
        let now = occasion.now.as_second();
        let reached = |limit, seconds| Err(Denial::Reached(Reached { limit, seconds }));
        let millisecond = occasion.now.as_millisecond().rem_euclid(60_000);
        let left_of_rate = |most: u64, used: Minutes, limit: Limit| {
            let left = |seconds| most.saturating_sub(used.sliding(millisecond + seconds * 1000));
            match left(0) {
                0 => reached(limit, (1..120).find(|it| left(*it) > 0).unwrap_or(120)),
                left => Ok(left),
            }
        };
        let [requests, tokens] = self.ledger.minutes(now);
        let mut tokens_left = u64::MAX;
        if let Some((most, period)) = limits.budget.filter(|_| occasion.uses_tokens) {
            tokens_left = match most.saturating_sub(self.ledger.spent(period, now)) {
                0 => reached(Limit::Budget(most, period), end_of(period, now) - now)?,
                left => left,
            };
        }
        // The other gateways do not know of these, so each sets aside only its share.
        let is_budget_reserved =
            tokens_left <= self.reserved.most.saturating_mul(occasion.gateways);
        if let Some(most) = limits.tokens_per_minute.filter(|_| occasion.uses_tokens) {
            tokens_left = tokens_left.min(left_of_rate(most, tokens, Limit::Tokens(most))?);
        }
        let requests_left = match limits.requests_per_minute {
            Some(most) => left_of_rate(most, requests, Limit::Requests(most))?,
            None => u64::MAX,
        };
        if is_budget_reserved || tokens_left <= self.reserved.prompt {
            reached(Limit::Reserved, 1)?;
        }

        let is_sure = |left: u64, unshared: u64| {
            let share = left.saturating_add(unshared) / occasion.gateways;
            let is_within_share = unshared < share || (unshared == 0 && occasion.has_asked);
            left == u64::MAX || (self.has_exchanged && is_within_share)
        };
        let is_sure = occasion.gateways <= 1
            || is_sure(requests_left, self.unshared.requests)
                && is_sure(tokens_left, self.unshared.tokens());
        is_sure.then_some(()).ok_or(Denial::MustAsk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2027-01-31 20:00 UTC.
    const START: i64 = 1_801_425_600;

    fn at(second: i64, gateways: u64) -> Occasion {
        Occasion {
            now: Timestamp::from_second(START + second).unwrap(),
            uses_tokens: true,
            gateways,
            has_asked: false,
        }
    }

    fn request(output: u64) -> Counts {
        Counts {
            requests: 1,
            output,
            ..Counts::default()
        }
    }

    #[test]
    fn a_limit_says_when_it_will_next_admit() {
        let rate = Limits {
            tokens_per_minute: Some(100),
            ..Limits::default()
        };
        let budget = Limits {
            budget: Some((200, Period::Month)),
            ..Limits::default()
        };
        for (limits, wanted) in [(rate, 81), (budget, 4 * 3600 - 10)] {
            let mut account = Account::default();
            account.add(START, "chat", "qwen", request(200));
            let Err(Denial::Reached(Reached { seconds, .. })) = account.check(&limits, at(10, 1))
            else {
                panic!("{limits:?} admits it");
            };
            assert_eq!(seconds, wanted);
            assert!(account.check(&limits, at(9 + seconds, 1)).is_err());
            assert_eq!(account.check(&limits, at(10 + seconds, 1)), Ok(()));
        }
    }

    #[test]
    fn requests_under_way_hold_all_that_they_may_use_of_a_budget_and_not_of_a_rate() {
        let rate = Limits {
            tokens_per_minute: Some(1000),
            ..Limits::default()
        };
        let budget = Limits {
            budget: Some((1000, Period::Day)),
            ..Limits::default()
        };
        let account = Account {
            reserved: Demand::new(100, Some(400)),
            has_exchanged: true,
            ..Account::default()
        };
        let admits = |limits, gateways| account.check(&limits, at(0, gateways)).is_ok();
        assert!(admits(budget, 1) && !admits(budget, 2) && admits(rate, 2));
    }

    /// Requests come one after another, to any gateway. Gateways exchange only when they must.
    #[test]
    fn gateways_that_share_a_limit_keep_to_it_and_seldom_ask() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, most) = (random.usize(2..6), random.u64(1..2000));
            let limits = Limits {
                requests_per_minute: Some(most),
                ..Limits::default()
            };
            let mut all = Vec::from_iter((0..count).map(|_| Account::default()));
            let (mut admitted, mut exchanges, mut own) = (0, 0, 0);
            for _ in 0..most * 2 + 20 {
                if random.u64(..=seed % 50) == 0 {
                    own = random.usize(..count);
                }
                let mut occasion = at(0, count as u64);
                if all[own].check(&limits, occasion) == Err(Denial::MustAsk) {
                    exchange(&mut all, own);
                    (occasion.has_asked, exchanges) = (true, exchanges + 1);
                }
                if all[own].check(&limits, occasion).is_ok() {
                    all[own].add(START, "iris", "iris", request(0));
                    admitted += 1;
                }
            }
            assert_eq!(admitted, most, "seed {seed}, {count} gateways");
            assert!(exchanges < 20 * count, "seed {seed}: {exchanges}");
        }
    }

    fn exchange(all: &mut [Account], own: usize) {
        let told = all[own].ledger.clone();
        for other in 0..all.len() {
            all[other].ledger.merge(told.clone());
            let reply = all[other].ledger.clone();
            all[own].ledger.merge(reply);
        }
        (all[own].unshared, all[own].has_exchanged) = (Counts::default(), true);
    }
}
