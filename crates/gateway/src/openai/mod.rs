//! What the gateway knows of OpenAI's API and its neighbours: the paths, where a request names its
//! model, the list of models, the IDs of stored responses, and how engines pass on a KV cache.

mod cached;
mod cards;
mod json;
mod kv_transfer;
mod model_field;
mod multipart;
mod path;
mod rename;
mod responses;
mod splice;

pub(crate) use cached::CachedAtMost;
pub(crate) use cards::{cards_of_all, cards_of_service};
pub(crate) use kv_transfer::{Transfer, check_names_no_host, for_prefill};
pub(crate) use model_field::{ModelField, in_query, query_with_model};
pub(crate) use path::{MODELS, OpenAiPath, Operation};
pub(crate) use rename::Renamed;
pub(crate) use responses::{StoredResponses, response_id};
pub(crate) use splice::{Splice, spliced};

/// The most that is read into memory of one request or response.
pub(crate) const LARGEST_BODY: usize = 64 << 20;
