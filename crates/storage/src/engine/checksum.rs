//! The checksums that sources publish.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

/// A digest in hexadecimal.
#[derive(Clone)]
pub(crate) enum Checksum {
    Sha256(String),
    /// The name that git gives to a file's content.
    GitBlob(String),
}

impl Checksum {
    /// Parts arrive out of order, so the file is read back, mostly from the page cache. It blocks.
    pub(super) fn matches(&self, path: &Path) -> io::Result<bool> {
        let file = File::open(path)?;
        let (mut context, expected) = match self {
            Self::Sha256(expected) => (Context::new(&SHA256), expected),
            Self::GitBlob(expected) => {
                let mut context = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
                context.update(format!("blob {}\0", file.metadata()?.len()).as_bytes());
                (context, expected)
            }
        };
        let mut reader = BufReader::with_capacity(256 << 10, file);
        while let chunk @ [_, ..] = reader.fill_buf()? {
            context.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
        Ok(hex(context.finish().as_ref()).eq_ignore_ascii_case(expected))
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
