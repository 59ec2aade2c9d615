//! Sends a file of any length to a model, some requests at a time, and writes the results in the
//! order of the file.

mod destination;
mod lines;
mod send;

use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, stream};

pub use self::destination::Destination;
use self::lines::Lines;
use crate::error::Error;
use crate::model::Model;
use crate::requests::Requests;

pub struct Options {
    pub concurrency: usize,
    /// For one request, with its repetitions.
    pub timeout: Duration,
}

/// `progress` gets the rows or requests that are done, with those of an earlier run. After an error,
/// everything before its row has been written.
pub async fn predict(
    model: &Model,
    mut requests: Requests,
    options: &Options,
    destination: &mut Destination,
    mut progress: impl FnMut(u64),
) -> Result<(), Error> {
    if requests.may_have_table() {
        requests.inputs = model.inputs().await.to_vec();
    }
    let mut cases = pin!(requests.stream(options.concurrency));
    let mut first = None;
    while let missing @ 1.. = destination.to_recognize() {
        let mut case = cases
            .next()
            .await
            .ok_or_else(|| destination.other_input())??;
        first = case.split_off(usize::try_from(missing).unwrap_or(usize::MAX));
        destination.recognize(&case)?;
    }
    let cases = stream::iter(first.map(Ok)).chain(cases);
    let sending = async |case: Result<_, Error>| match case {
        Ok(case) => send::in_parts(model, case, options.timeout).await,
        Err(error) => vec![Err(error)],
    };
    let mut parts = pin!(
        cases
            .map(sending)
            .buffered(options.concurrency)
            .flat_map(stream::iter)
    );
    let mut lines = Lines::new(model.wants_probabilities, destination.done() == 0);
    while let Some(part) = parts.next().await {
        let (case, results) = part?;
        if !destination.write(&case, &lines.of(&case, results)?)? {
            break;
        }
        progress(destination.done());
    }
    destination.finish()
}
