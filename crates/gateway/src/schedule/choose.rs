//! The choice itself.

use super::latency::Work;

/// What one pod would mean for one job. Times are in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Candidate {
    /// It may be sent the job now.
    pub has_room: bool,
    /// Until its engine would begin.
    pub wait: f64,
    /// From then until the first token.
    pub prefill: f64,
    /// What it would cost the pod's other requests.
    pub harm: f64,
    /// The part of those two for each token that it lacks.
    pub token_cost: f64,
    pub work: Work,
    /// How many of the prompt's marks it has.
    pub matched: usize,
}

/// With the index of a candidate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Choice {
    /// Also with the prefix's regret from now on.
    Send(usize, f64),
    /// Another has room, but waiting for this one is better.
    Prefer(usize),
    /// None has room.
    Wait(usize),
}

/// Takes the candidate of least cost, and of equal ones the first.
///
/// `regret` is what the prompt's prefix has lost by staying where it is, which pays towards reading it
/// elsewhere. `held_out` is for how long the job has declined a pod that had room. It does so only
/// until that has cost what it hoped to save, so a wrong forecast at most doubles its loss.
pub(super) fn choose(candidates: &[Candidate], regret: f64, held_out: f64) -> Option<Choice> {
    let fewest = candidates.iter().map(|it| it.work.uncached).min()?;
    let spreading = |it: &Candidate| (it.work.uncached - fewest) as f64 * it.token_cost;
    let cost = |it: &Candidate, paid: f64| it.wait + it.prefill + it.harm - spreading(it).min(paid);
    let cheapest = |needs_room: bool, paid: f64| {
        let able = candidates.iter().enumerate();
        let able = able.filter(|(_, it)| it.has_room || !needs_room);
        let costs = able.map(|(index, it)| (index, cost(it, paid)));
        costs.min_by(|(_, one), (_, other)| one.total_cmp(other))
    };
    let (best, least) = cheapest(false, regret)?;
    let Some((free, of_free)) = cheapest(true, regret) else {
        return Some(Choice::Wait(best));
    };
    if !candidates[best].has_room && held_out < of_free - (least - candidates[best].wait) {
        return Some(Choice::Prefer(best));
    }
    let (_, if_everywhere) = cheapest(false, f64::MAX)?;
    let has_spread = candidates[free].work.uncached > fewest;
    let loss = of_free - if_everywhere + held_out;
    Some(Choice::Send(
        free,
        if has_spread { 0.0 } else { regret + loss },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each token that it lacks takes a second.
    fn pod(has_room: bool, wait: f64, uncached: u64) -> Candidate {
        Candidate {
            has_room,
            wait,
            prefill: uncached as f64,
            token_cost: 1.0,
            work: Work {
                uncached,
                ..Work::default()
            },
            ..Candidate::default()
        }
    }

    #[test]
    fn a_job_waits_for_its_cache_only_while_that_pays() {
        let (cold, warm, busy) = (pod(true, 0.0, 10), pod(false, 2.0, 1), pod(false, 20.0, 1));
        assert_eq!(choose(&[cold, warm], 0.0, 0.0), Some(Choice::Prefer(1)));
        assert_eq!(choose(&[cold, warm], 0.0, 9.5), Some(Choice::Send(0, 0.0)));
        assert_eq!(choose(&[busy, cold], 0.0, 0.0), Some(Choice::Send(1, 0.0)));
        assert_eq!(choose(&[busy, warm], 0.0, 99.0), Some(Choice::Wait(1)));
        assert_eq!(choose(&[], 0.0, 0.0), None);
    }

    #[test]
    fn a_prefix_spreads_once_staying_has_cost_as_much() {
        let pods = [pod(true, 0.0, 10), pod(true, 4.0, 1)];
        let choices = [0.0, 4.0, 8.0].map(|regret| choose(&pods, regret, 0.0).unwrap());
        assert_eq!(
            choices,
            [
                Choice::Send(1, 4.0),
                Choice::Send(1, 8.0),
                Choice::Send(0, 0.0)
            ]
        );
    }
}
