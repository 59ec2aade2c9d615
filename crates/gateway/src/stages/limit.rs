//! Limit: counts a request against its key, unless the key has reached a limit. Nothing that has
//! begun is ever cut short.

use http::{Method, header};
use jiff::Timestamp;

use crate::caller::Identity;
use crate::context::Context;
use crate::error::Error;
use crate::keys::{Demand, Denial, Occasion};
use crate::openai::{OpenAiPath, Operation};
use crate::spec::{ServiceId, ServiceKind};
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
    let limits = &key.spec.limits;
    if limits.budget.is_some() || limits.tokens_per_minute.is_some() {
        require_countable(context, service)?;
    }
    let prompt = context.prompt.as_ref();
    let model = destination.model_name(prompt.and_then(|it| it.model.as_deref()));
    let demand = prompt.map(|it| Demand::new(it.estimated_tokens, it.most_output));
    let mut has_asked = false;
    let charge = loop {
        let occasion = Occasion {
            now: Timestamp::now(),
            uses_tokens: context.tally.is_some(),
            gateways: shared.peers.count() as u64,
            has_asked,
        };
        match (shared.keys).admit(
            key,
            occasion,
            (&service.name, model),
            demand.unwrap_or_default(),
        ) {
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

/// A limit on tokens would mean nothing if a caller could choose a way on which they go uncounted.
fn require_countable(context: &Context, service: &ServiceId) -> Result<(), Error> {
    let (request, path) = (&context.request, context.path());
    let cause = if service.kind == ServiceKind::Graph {
        return Ok(());
    } else if request.method() == Method::POST && Operation::of(path).is_some() {
        if context
            .prompt
            .as_ref()
            .is_some_and(|it| it.will_report_usage)
        {
            return Ok(());
        }
        "this request; send JSON with no repeated field and no `background`, and true or false for `stream`"
    } else if service.kind != ServiceKind::Llm {
        return Ok(());
    } else if request.headers().contains_key(header::UPGRADE) {
        "a WebSocket"
    } else if request.method().is_safe() || OpenAiPath::parse(path).is_some() {
        return Ok(());
    } else {
        "this path; use those of OpenAI's or Anthropic's API"
    };
    Err(Error::Forbidden(format!(
        "this key has a limit on tokens, and the gateway cannot count those of {cause}"
    )))
}
