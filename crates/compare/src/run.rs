//! Sends each case to both sides, some at a time, and tallies the replies in the order of the file.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use salver_analysis::agreement::Tolerance;
use salver_analysis::output::{self, Output};
use salver_call::requests::{Case, Requests};
use salver_call::{Error, Model, Reply};

use crate::report::Report;
use crate::tally::{Tally, Trial};

/// If a side fails so many requests before it serves one, the rest would only take time.
const HOPELESS: u64 = 20;

pub struct Options {
    pub tolerance: Tolerance,
    pub least_agreement: f64,
    pub concurrency: usize,
    pub timeout: Duration,
}

/// With no `old`, the logged responses stand for it. `progress` gets the outputs so far, and how many
/// of them differ.
pub async fn compare(
    (old, new): (Option<&Model>, &Model),
    requests: Requests,
    options: &Options,
    mut progress: impl FnMut(u64, u64),
) -> Result<Report, Error> {
    let cases = requests.stream(options.concurrency);
    let trying = async |case: Result<Case, Error>| try_case(old, new, case?, options.timeout).await;
    let mut trials = pin!(cases.map(trying).buffered(options.concurrency));
    let labels = [
        old.map_or("the logged responses", |it| &it.label),
        &new.label,
    ]
    .map(str::to_owned);
    let mut tally = Tally::new(options.tolerance.clone());
    while let Some(some) = trials.next().await {
        some?.into_iter().for_each(|trial| tally.add(trial));
        if let Some((side, cause)) = tally.hopeless(HOPELESS) {
            let cause = format!("it fails every request: {cause}");
            return Err(Error::at(&labels[side], cause));
        }
        progress(tally.compared(), tally.differing());
    }
    let mut report = tally.report(labels, options.least_agreement);
    let columns = |side: &Model| side.columns.get().cloned();
    (report.old.columns, report.new.columns) = (old.and_then(columns), columns(new));
    Ok(report)
}

/// One row that the old version refuses must not keep its neighbours from being compared.
async fn try_case(
    old: Option<&Model>,
    new: &Model,
    case: Case,
    timeout: Duration,
) -> Result<Vec<Trial>, Error> {
    let mut whole = try_once(old, new, case, timeout).await?;
    let is_refused = whole.old.is_refusal && whole.new.is_refusal;
    let middle = is_refused.then(|| whole.case.rows() / 2);
    let Some(second) = middle.and_then(|at| whole.case.split_off(at)) else {
        return Ok(vec![whole]);
    };
    let mut trials = Vec::new();
    for half in [whole.case, second] {
        trials.extend(Box::pin(try_case(old, new, half, timeout)).await?);
    }
    Ok(trials)
}

async fn try_once(
    old: Option<&Model>,
    new: &Model,
    mut case: Case,
    timeout: Duration,
) -> Result<Trial, Error> {
    let logged = case.logged.take().unwrap_or_default();
    let of_old = async {
        match old {
            Some(side) => side.call(&case.payload, timeout).await,
            None => Ok(Reply {
                outputs: output::read(&logged),
                took: Duration::ZERO,
                is_refusal: false,
            }),
        }
    };
    let (first, second) = tokio::try_join!(of_old, new.call(&case.payload, timeout))?;
    // Generated text varies, so a second run shows how far one version agrees with itself.
    let again = match first.outputs.as_deref() {
        Ok([Output::Generated(_), ..]) => {
            Some(old.unwrap_or(new).call(&case.payload, timeout).await?)
        }
        _ => None,
    };
    Ok(Trial {
        case,
        old: first,
        new: second,
        again: again.and_then(|reply| reply.outputs.ok()),
        repeats_new: old.is_none(),
    })
}
