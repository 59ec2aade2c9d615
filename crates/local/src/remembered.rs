//! A small text in the cache, such as what a remote model was last found to be.

use std::fs;
use std::path::PathBuf;

use crate::cache::Cache;
use crate::error::Result;
use crate::scratch;

pub struct Remembered(PathBuf);

impl Remembered {
    pub fn open(cache: Option<PathBuf>, key: &[&str]) -> Result<Self> {
        Ok(Self(Cache::open(cache)?.path("manifests", key)))
    }

    pub fn read(&self) -> Option<String> {
        fs::read_to_string(&self.0).ok()
    }

    /// A read-only cache remembers nothing, and serves all the same.
    pub fn write(&self, text: &str) {
        let _ = scratch::write(&self.0, text);
    }
}
