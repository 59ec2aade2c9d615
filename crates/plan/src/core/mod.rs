//! What the planning of every kind builds on: the view of the cluster that goes in, and the
//! children and conditions that come out. Nothing here depends on another module of the crate.

mod children;
pub(crate) mod conditions;
pub(crate) mod edition;
mod event;
pub(crate) mod extra_conditions;
mod failure;
pub(crate) mod findings;
pub(crate) mod go_template;
pub(crate) mod gpu;
mod installation;
pub(crate) mod live;
pub mod merge;
pub(crate) mod metadata;
pub(crate) mod names;
pub(crate) mod object;
mod packed_json;
mod plan;
pub(crate) mod pod;
pub(crate) mod resource;
pub(crate) mod state;
mod store;
pub(crate) mod tag;
mod view;

pub(crate) use children::LiveChildren;
pub use event::Event;
pub(crate) use failure::Result;
pub use failure::{Obstacle, PlanFailure};
pub use findings::Findings;
pub use installation::{Installation, Presets};
pub use object::{Key, Object};
pub use plan::{Deferred, Plan};
pub(crate) use plan::{Desired, Pass};
pub use resource::{Child, PodTemplate};
use sha2::{Digest, Sha256};
pub use store::Store;
pub use tag::Tag;
pub use view::{Cluster, Read, View};

/// Sixteen hex digits of SHA-256. They are stored in objects and name folders, so this never
/// changes.
pub fn digest(content: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(content))[..16].to_owned()
}
