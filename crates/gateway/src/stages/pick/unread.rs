//! Work for an engine whose prompt the gateway cannot read, such as a rerank. It takes its turn like
//! any prompt, or it would be a way around the queue.

use hyper::body::Body as _;
use salver_http::Buffer;

use crate::context::Context;
use crate::openai::OpenAiPath;
use crate::schedule::{Job, name_hash};
use crate::stages::admit::is_control_path;
use crate::table::Destination;
use crate::usage::text_tokens;

/// A body may be mostly an image or a sound, and may announce more than it has.
const MOST_TOKENS: u64 = 32_768;
const MOST_BYTES: usize = 1 << 20;

/// `None` for a request that keeps no engine busy.
pub(super) fn job(context: &Context, destination: &Destination) -> Option<Job> {
    let (request, path) = (&context.request, context.path());
    let is_light = path.ends_with("tokenize")
        || path.ends_with("_tokens")
        || matches!(OpenAiPath::parse(path), Some(OpenAiPath::StoredResponse(_)))
        || is_control_path(request.method(), path);
    let size = request.body().size_hint().lower() as usize;
    let is_pooling = ["rerank", "score", "classify", "pooling"]
        .iter()
        .any(|it| path.ends_with(it));
    let prompt = context.prompt.as_ref();
    (!is_light).then(|| Job {
        tokens: prompt
            .map_or(text_tokens(size), |it| it.estimated_tokens)
            .min(MOST_TOKENS),
        most_output: is_pooling.then_some(0),
        model: name_hash(destination.model_name(prompt.and_then(|it| it.model.as_deref()))),
        bytes: Buffer::cost(size.min(MOST_BYTES)),
        ..Job::default()
    })
}
