//! Where the parts of an object are requested.
//!
//! A hub redirects each request for a file to a signed URL, and limits how many it takes. So the
//! redirect is asked for once, and all the parts go straight to where it leads.

use tokio::sync::Mutex;
use url::Url;

use super::{MIN_PART, Object};
use crate::net::{AttemptError, Remote, Request};

/// The signed URL once it is known, for an object that has one and comes in several parts.
pub(super) struct Location(Option<Mutex<Option<Url>>>);

impl Location {
    pub fn new(object: &Object) -> Self {
        Self(
            (object.redirects && object.size.is_some_and(|size| size > MIN_PART))
                .then(Mutex::default),
        )
    }

    /// The request for the object, less its range.
    pub async fn request(&self, object: &Object, remote: &Remote) -> Result<Request, AttemptError> {
        let Some(known) = &self.0 else {
            return Ok(object.request());
        };
        let mut known = known.lock().await;
        let url = match &*known {
            Some(url) => url,
            // With a range, the signature could come to cover that range alone.
            None => known.insert(remote.locate(&object.request()).await?),
        };
        Ok(Request::get(url.clone()))
    }

    /// Forgets a URL that was refused, as one is when it has expired.
    pub async fn forget(&self, refused: &Url) {
        if let Some(known) = &self.0 {
            known.lock().await.take_if(|url| url == refused);
        }
    }
}
