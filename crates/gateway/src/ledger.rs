//! What one key has used, in a form that gateways can merge with no database.
//!
//! Each gateway counts in an entry of its own, which only grows. So a later copy of an entry
//! replaces an earlier one, in whatever order and however often copies arrive, and the sum counts
//! each request once. An entry is closed once its key has been idle for a while, or its month has
//! ended. Whoever stores the ledger folds the closed entries into one, which keeps it small.
//!
//! This is a stored format.

use std::ops::AddAssign;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::spec::Period;

const DAY: i64 = 86_400;
/// The idle seconds after which an entry is closed, and those after which it may be folded. The
/// difference is far more than clocks differ.
const CLOSED_AFTER: i64 = 1800;
const FOLDED_AFTER: i64 = 3600;
const FOLDED: u64 = 0;
/// The months that are kept, besides the present one.
const KEPT_MONTHS: i32 = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub requests: u64,
    /// Those from the cache included.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.requests = self.requests.saturating_add(other.requests);
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.output = self.output.saturating_add(other.output);
    }
}

impl Counts {
    pub fn tokens(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

/// The months since the beginning of the year 0. It is displayed as `2027-01`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Month(i32);

impl Month {
    pub fn of(second: i64) -> Self {
        let time = Offset::UTC.to_datetime(Timestamp::from_second(second).unwrap_or_default());
        Self(i32::from(time.year()) * 12 + i32::from(time.month()) - 1)
    }
}

impl std::fmt::Display for Month {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}-{:02}", self.0 / 12, self.0 % 12 + 1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    pub month: Month,
    pub service: String,
    pub model: String,
    pub counts: Counts,
}

pub(crate) fn add_to_rows(
    rows: &mut Vec<Row>,
    (month, service, model): (Month, &str, &str),
    counts: Counts,
) {
    let is_same =
        |row: &&mut Row| (row.month, &*row.service, &*row.model) == (month, service, model);
    match rows.iter_mut().find(is_same) {
        Some(row) => row.counts += counts,
        None => {
            rows.reserve_exact(1);
            rows.push(Row {
                month,
                service: service.to_owned(),
                model: model.to_owned(),
                counts,
            });
        }
    }
}

/// A count in one minute, and in the minute before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Minutes(u64, u64);

impl Minutes {
    fn after(self, minutes: i64) -> Self {
        match minutes {
            ..=0 => self,
            1 => Self(0, self.0),
            _ => Self::default(),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self(
            self.0.saturating_add(other.0),
            self.1.saturating_add(other.1),
        )
    }

    /// The count in the 60 seconds before `millisecond` of this minute, which may lie beyond its
    /// end. The earlier minute is taken to have been even.
    pub fn sliding(self, millisecond: i64) -> u64 {
        let Self(this, earlier) = self.after(millisecond / 60_000);
        let overlap = (60_000 - millisecond % 60_000).unsigned_abs();
        this.saturating_add(earlier.saturating_mul(overlap) / 60_000)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    id: u64,
    version: u64,
    /// The second of its last change. The next four count in that minute, day and month.
    at: i64,
    requests: Minutes,
    tokens: Minutes,
    day: u64,
    month: u64,
    rows: Vec<Row>,
    /// Whether the store is known to have this version.
    #[serde(skip)]
    is_stored: bool,
}

impl Entry {
    fn minutes(&self, count: Minutes, now: i64) -> Minutes {
        count.after((now / 60).saturating_sub(self.at / 60))
    }

    fn spent(&self, period: Period, now: i64) -> u64 {
        match period {
            Period::Day if self.at / DAY >= now / DAY => self.day,
            Period::Month if Month::of(self.at) >= Month::of(now) => self.month,
            _ => 0,
        }
    }

    fn advance(&mut self, now: i64) {
        if now > self.at {
            self.requests = self.minutes(self.requests, now);
            self.tokens = self.minutes(self.tokens, now);
            self.day = self.spent(Period::Day, now);
            self.month = self.spent(Period::Month, now);
            self.at = now;
        }
        self.version += 1;
        self.is_stored = false;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    /// Each entry that was last changed before this second is part of the folded one.
    folded_before: i64,
    entries: Vec<Entry>,
    /// The entry in which this process counts.
    #[serde(skip)]
    own: Option<u64>,
}

impl Ledger {
    /// The one in a key's status.
    pub fn of(key: &salver_api::api_key::ApiKey) -> Self {
        let text = key.status.as_ref().and_then(|it| it.ledger.as_deref());
        text.and_then(|it| serde_json::from_str(it).ok())
            .unwrap_or_default()
    }

    /// `now` is in seconds since 1970, here and below.
    pub fn add(&mut self, now: i64, service: &str, model: &str, counts: Counts) {
        let month = Month::of(now);
        let is_open = |entry: &Entry| {
            Some(entry.id) == self.own
                && entry.at > now - CLOSED_AFTER
                && entry.rows.first().is_some_and(|row| row.month == month)
        };
        let index = self.entries.iter().position(is_open).unwrap_or_else(|| {
            let id = fastrand::u64(1..1 << 53);
            self.own = Some(id);
            self.entries.reserve_exact(1);
            self.entries.push(Entry {
                id,
                ..Entry::default()
            });
            self.entries.len() - 1
        });
        let entry = &mut self.entries[index];
        entry.advance(now);
        entry.requests = entry.requests.plus(Minutes(counts.requests, 0));
        entry.tokens = entry.tokens.plus(Minutes(counts.tokens(), 0));
        entry.day = entry.day.saturating_add(counts.tokens());
        entry.month = entry.month.saturating_add(counts.tokens());
        add_to_rows(&mut entry.rows, (month, service, model), counts);
    }

    /// Returns whether `other` had anything new.
    pub fn merge(&mut self, other: Ledger) -> bool {
        self.folded_before = self.folded_before.max(other.folded_before);
        let is_unfolded = |entry: &Entry| entry.id == FOLDED || entry.at >= self.folded_before;
        self.entries.retain(is_unfolded);
        let mut has_changed = false;
        for entry in other.entries.into_iter().filter(is_unfolded) {
            match self.entries.iter_mut().find(|known| known.id == entry.id) {
                Some(known) if known.version >= entry.version => {
                    known.is_stored |= known.version == entry.version && entry.is_stored;
                    continue;
                }
                Some(known) => *known = entry,
                None => {
                    self.entries.reserve_exact(1);
                    self.entries.push(entry);
                }
            }
            has_changed = true;
        }
        has_changed
    }

    /// Takes in what the store has. A gateway needs no rows of that, but for its own.
    pub(crate) fn merge_stored(&mut self, mut stored: Ledger) {
        stored.entries.iter_mut().for_each(|it| it.is_stored = true);
        self.merge(stored);
        for entry in &mut self.entries {
            if entry.is_stored && Some(entry.id) != self.own {
                entry.rows = Vec::new();
            }
        }
    }

    pub(crate) fn unstored(&self) -> Option<Ledger> {
        let entries = Vec::from_iter(self.entries.iter().filter(|it| !it.is_stored).cloned());
        (!entries.is_empty()).then(|| Ledger {
            entries,
            ..Ledger::default()
        })
    }

    /// For the stored ledger alone, once it has taken in what every gateway has.
    pub fn fold(&mut self, now: i64) {
        let before = now - FOLDED_AFTER;
        let is_closed = |entry: &Entry| entry.id != FOLDED && entry.at < before;
        if !self.entries.iter().any(is_closed) {
            return;
        }
        let taken = (self.entries).extract_if(.., |it| it.id == FOLDED || is_closed(it));
        let (taken, mut folded) = (Vec::from_iter(taken), Entry::default());
        folded.version = before.unsigned_abs();
        folded.at = taken.iter().map(|it| it.at).max().unwrap_or_default();
        let oldest = Month(Month::of(now).0 - KEPT_MONTHS);
        for entry in taken {
            folded.day = (folded.day).saturating_add(entry.spent(Period::Day, folded.at));
            folded.month = (folded.month).saturating_add(entry.spent(Period::Month, folded.at));
            for row in entry.rows.iter().filter(|row| row.month >= oldest) {
                let name = (row.month, &*row.service, &*row.model);
                add_to_rows(&mut folded.rows, name, row.counts);
            }
        }
        self.entries.push(folded);
        self.folded_before = self.folded_before.max(before);
    }

    /// The tokens of the period that `now` is in.
    pub fn spent(&self, period: Period, now: i64) -> u64 {
        let each = self.entries.iter().map(|entry| entry.spent(period, now));
        each.fold(0, u64::saturating_add)
    }

    /// The requests and the tokens around the minute that `now` is in.
    pub(crate) fn minutes(&self, now: i64) -> [Minutes; 2] {
        let mut sums = [Minutes::default(); 2];
        for entry in &self.entries {
            sums[0] = sums[0].plus(entry.minutes(entry.requests, now));
            sums[1] = sums[1].plus(entry.minutes(entry.tokens, now));
        }
        sums
    }

    /// One for each month, service and model, in that order.
    pub fn rows(&self) -> Vec<Row> {
        let mut sums = Vec::new();
        for row in self.entries.iter().flat_map(|entry| &entry.rows) {
            add_to_rows(&mut sums, (row.month, &row.service, &row.model), row.counts);
        }
        sums.sort_by_key(|row| (row.month, row.service.clone(), row.model.clone()));
        sums
    }
}

/// The second at which the next period begins.
pub(crate) fn end_of(period: Period, now: i64) -> i64 {
    let tomorrow = (now / DAY + 1) * DAY;
    let mut days = (0..31).map(|days| tomorrow + days * DAY);
    days.find(|day| period == Period::Day || Month::of(*day) != Month::of(now))
        .unwrap_or(tomorrow)
}

/// The entries of one key that the store does not have yet.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unstored {
    /// `NAMESPACE/NAME`.
    pub key: String,
    pub uid: u64,
    pub ledger: Ledger,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2027-01-31 20:00 UTC.
    const START: i64 = 1_801_425_600;

    fn sent(ledger: &Ledger) -> Ledger {
        serde_json::from_str(&serde_json::to_string(ledger).unwrap()).unwrap()
    }

    #[test]
    fn periods_follow_the_calendar() {
        assert_eq!(Month::of(START).to_string(), "2027-01");
        assert_eq!(end_of(Period::Month, START), START + 4 * 3600);
        let february = START + DAY;
        assert_eq!(end_of(Period::Day, february), START + 28 * 3600);
        assert_eq!(end_of(Period::Month, february), START + 4 * 3600 + 28 * DAY);
    }

    #[test]
    fn the_earlier_minute_fades() {
        let counts = [0, 30_000, 60_000, 90_000, 120_000].map(|at| Minutes(10, 100).sliding(at));
        assert_eq!(counts, [110, 60, 10, 5, 0]);
    }

    /// Gateways count, tell each other, hear of the store late, and are replaced, for some days.
    #[test]
    fn each_token_counts_once_whatever_the_order() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut gateways, mut store) = (vec![Ledger::default(); 3], Ledger::default());
            let (mut now, mut truth, mut versions) = (START, Vec::new(), vec![Ledger::default()]);
            let collect = |store: &mut Ledger, gateways: &[Ledger], now| {
                for unstored in gateways.iter().filter_map(Ledger::unstored) {
                    store.merge(sent(&unstored));
                }
                store.fold(now);
            };
            for _ in 0..300 {
                now += [0, 1, 50, 2500][random.usize(..4)];
                let (one, other) = (random.usize(..3), random.usize(..3));
                match random.u8(..10) {
                    0..5 => {
                        let (output, model) = (random.u64(1..100), ["a", "b"][other % 2]);
                        let counts = Counts {
                            output,
                            ..Counts::default()
                        };
                        gateways[one].add(now, "chat", model, counts);
                        truth.push((now, output));
                    }
                    5 | 6 => {
                        let unstored = gateways[other].unstored().unwrap_or_default();
                        gateways[one].merge(sent(&unstored));
                    }
                    7 => {
                        gateways[one].merge_stored(sent(&versions[random.usize(..versions.len())]))
                    }
                    step => {
                        collect(&mut store, &gateways, now);
                        versions.push(store.clone());
                        if step == 9 {
                            gateways[one] = Ledger::default();
                        }
                    }
                }
            }
            collect(&mut store, &gateways, now);
            let since = |start| truth.iter().filter(move |it| it.0 >= start).map(|it| it.1);
            let rows = store.rows();
            let total = rows.iter().map(|row| row.counts.output);
            assert_eq!(total.sum::<u64>(), since(0).sum::<u64>(), "seed {seed}");
            assert!(rows.len() <= 4 && store.entries.len() < 12, "seed {seed}");
            for mut gateway in gateways {
                gateway.merge_stored(sent(&store));
                assert_eq!(gateway.unstored(), None, "seed {seed}");
                assert_eq!(
                    [Period::Day, Period::Month].map(|period| gateway.spent(period, now)),
                    [now / DAY * DAY, START + 4 * 3600].map(|start| since(start).sum::<u64>()),
                    "seed {seed}"
                );
            }
        }
    }
}
