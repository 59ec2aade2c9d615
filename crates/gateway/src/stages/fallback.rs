//! Fallback: another service of the namespace responds while the one that was asked for is waking or
//! down. It is no way around the other stages: the request takes them again, for that service.

use std::slice;

use http::Method;
use salver_api::gateway::NO_FALLBACK_HEADER;
use salver_inference::{Action, InferencePath};

use super::authorize::{authorize, learn_rights};
use super::route::readdress;
use crate::context::{Context, Prefill};
use crate::error::Error;
use crate::openai::{OpenAiPath, Operation};
use crate::spec::{EXPLAINER, PREFILL, ServiceId};
use crate::state::Shared;
use crate::table::Destination;

const SERVED_BY: &str = "x-salver-served-by";

/// The fallback of a request's service, which the caller may use too.
pub(crate) struct Standby {
    destination: Destination,
    /// It has the response that the request goes on from.
    has_history: bool,
}

impl Standby {
    pub async fn find(
        shared: &Shared,
        context: &mut Context,
        asked: &Destination,
    ) -> Result<Option<Self>, Error> {
        authorize(shared, context, asked).await?;
        let spec = &asked.service.spec;
        context.note(SERVED_BY, &spec.id.to_string());
        let find = |name: &String| {
            let id = ServiceId::new(spec.id.kind, &spec.id.namespace, name);
            shared.table.read().services.get(&id)?.entry()
        };
        let is_refused = context.request.headers().contains_key(NO_FALLBACK_HEADER);
        let found = (spec.fallback.as_ref().filter(|_| !is_refused)).and_then(find);
        let Some(other) = found.filter(|other| can_move(context, asked, other)) else {
            return Ok(None);
        };
        let has_history = match context.hints.member {
            Some(member) if other.pool().follow(member, None).is_none() => return Ok(None),
            member => member.is_some(),
        };
        // If the caller's rights cannot be learned just now, it has none.
        let _ = learn_rights(shared, context, slice::from_ref(&other.service)).await;
        Ok(
            (context.caller.may_use(&other.service.spec)).then_some(Self {
                destination: other,
                has_history,
            }),
        )
    }

    /// If both sleep, the one that was asked for is woken.
    pub fn is_better_than(&self, asked: &Destination) -> bool {
        let is_up = |it| parts(it).all(|part| part.pool().has_trusted_member());
        let will_wake = |it| {
            let is_asleep = |part: &Destination| matches!(part.pool().any_member(), Ok(None));
            parts(it).all(|part| part.pool().has_trusted_member() || is_asleep(&part))
        };
        let own = &self.destination;
        self.has_history || !is_up(asked) && (is_up(own) || (will_wake(own) && !will_wake(asked)))
    }

    /// Gives the request the fallback's name for its model.
    pub async fn take_over(
        self,
        shared: &Shared,
        context: &mut Context,
    ) -> Result<Destination, Error> {
        let destination = self.destination;
        (context.permit, context.prefill, context.tally) = (None, Prefill::Untried, None);
        let asked = context.prompt.as_ref().and_then(|it| it.model.as_deref());
        let model = destination.model_name(asked);
        if names_model_in_body(context) {
            readdress(shared, context, &destination, model).await?;
        } else if let InferencePath::Model(path) = InferencePath::parse(context.path()) {
            context.set_path(&path.protocol.model_path(model, path.rest))?;
        }
        context.note(SERVED_BY, &destination.service.spec.id.to_string());
        Ok(destination)
    }
}

/// The request was for this service, so it is wanted although another has responded.
pub(crate) fn wake(asked: &Destination) {
    parts(asked).for_each(|part| part.pool().wake());
}

/// The components that each request of a service needs.
fn parts(entry: &Destination) -> impl Iterator<Item = Destination> {
    let components = entry.service.components();
    components.filter(|it| ![EXPLAINER, PREFILL].contains(&&*it.component().name))
}

fn names_model_in_body(context: &Context) -> bool {
    Operation::of(context.path()).is_some()
        || matches!(
            OpenAiPath::parse(context.path()),
            Some(OpenAiPath::NamesModel { .. })
        )
}

/// Only a request for a model's output can.
fn can_move(context: &Context, asked: &Destination, other: &Destination) -> bool {
    // With gRPC, the model's name is inside the message.
    let fits = !context.is_grpc() || asked.model_name(None) == other.model_name(None);
    fits && asked.is_entry() && wants_output(context)
}

pub(super) fn wants_output(context: &Context) -> bool {
    let is_for_output = match InferencePath::parse(context.path()) {
        _ if context.is_grpc() => context.path().ends_with("/ModelInfer"),
        _ if names_model_in_body(context) => true,
        InferencePath::Model(path) => path.action == Action::Infer,
        _ => false,
    };
    is_for_output && context.request.method() == Method::POST
}
