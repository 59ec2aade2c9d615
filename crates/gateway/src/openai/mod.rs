//! What the gateway knows of OpenAI's API and its neighbours: the paths, where a request names its
//! model, the list of models, and the IDs of stored responses.

mod cards;
mod json;
mod model_field;
mod multipart;
mod path;
mod rename;
mod responses;
mod splice;

pub(crate) use cards::{cards_of_all, cards_of_service};
pub(crate) use model_field::{ModelField, in_query, query_with_model};
pub(crate) use path::{MODELS, OpenAiPath, Operation};
pub(crate) use rename::Renamed;
pub(crate) use responses::{StoredResponses, response_id};
pub(crate) use splice::{Splice, spliced};

/// The most that is read into memory of one request or response.
pub(crate) const LARGEST_BODY: usize = 64 << 20;
