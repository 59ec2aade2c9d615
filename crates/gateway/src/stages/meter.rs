//! Meter: begins to count the tokens of a request to a language model.

use http::{Method, header};
use hyper::body::Body as _;

use crate::context::Context;
use crate::openai::Operation;
use crate::spec::ServiceKind;
use crate::table::Destination;
use crate::usage::Tally;

/// Reranking, say, or one of an engine's own paths.
const OTHER_OPERATION: &str = "_OTHER";

pub(crate) fn meter(context: &mut Context, destination: &Destination) {
    let is_llm = destination.service.spec.id.kind == ServiceKind::Llm;
    if !(is_llm || context.prompt.is_some())
        || context.request.method() != Method::POST
        || context.is_grpc()
    {
        return;
    }
    let (operation, prompt) = (Operation::of(context.path()), context.prompt.as_ref());
    let name = operation.map_or(OTHER_OPERATION, Operation::name);
    let model = destination.model_name(prompt.and_then(|it| it.model.as_deref()));
    let series = destination.pool().tokens.series(name, model);
    let estimate = operation.and(prompt).map(|it| it.estimated_tokens);
    let mut tally = Tally::new(series, estimate);
    tally.most_output = prompt.and_then(|it| it.most_output);
    tally.body_length = context.request.body().size_hint().lower();
    if let Some(record) = &context.record {
        record.set_model(name, model);
        tally.record = Some(record.clone());
    }
    context.tally = Some(Box::new(tally));
    // The usage could not be read in a compressed response.
    let headers = context.request.headers_mut();
    headers.remove(header::ACCEPT_ENCODING);
}
