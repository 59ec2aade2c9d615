//! Limit: counts a request against its key, unless the key has reached a limit. Nothing that has
//! begun is ever cut short.

use jiff::Timestamp;

use crate::caller::Identity;
use crate::context::Context;
use crate::error::Error;
use crate::keys::{Denial, Occasion};
use crate::state::Shared;
use crate::table::Destination;

pub(crate) async fn limit(
    shared: &Shared,
    context: &mut Context,
    destination: &Destination,
) -> Result<(), Error> {
    let service = &destination.service.spec.id;
    let key = match &context.caller.identity {
        Identity::Key(key) if key.spec.covers(service) && !context.is_poll => key,
        _ => return Ok(()),
    };
    let prompt = context.prompt.as_ref();
    let model = destination.model_name(prompt.and_then(|it| it.model.as_deref()));
    let estimate = prompt.map_or(0, |it| it.estimated_tokens);
    let mut has_asked = false;
    let charge = loop {
        let occasion = Occasion {
            now: Timestamp::now(),
            uses_tokens: context.tally.is_some(),
            gateways: shared.peers.count() as u64,
            has_asked,
        };
        match (shared.keys).admit(key, occasion, (&service.name, model), estimate) {
            Ok(charge) => break charge,
            Err(Denial::Reached(reached)) => return Err(Error::OverLimit(reached)),
            Err(Denial::MustAsk) => Box::pin(shared.exchange.complete()).await,
        }
        has_asked = true;
    };
    if let Some(tally) = &mut context.tally {
        tally.charge = charge;
    }
    Ok(())
}
