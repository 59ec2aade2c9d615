//! The secret of a new ApiKey.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use salver_api::api_key::SECRET_PREFIX;
use sha2::{Digest, Sha256};

use crate::error::Error;

pub struct Secret {
    pub text: String,
    /// For the key's `spec.sha256`.
    pub sha256: String,
}

impl Secret {
    pub fn random() -> Result<Self, Error> {
        let mut random = [0; 32];
        aws_lc_rs::rand::fill(&mut random)
            .map_err(|_| Error::new("the system has no random numbers"))?;
        let text = format!("{SECRET_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(random));
        let sha256 = hex::encode(Sha256::digest(&text));
        Ok(Self { text, sha256 })
    }
}
