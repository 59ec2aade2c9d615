//! The checksums that sources publish.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use aws_lc_rs::digest::{self, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256, SHA512};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use crc_fast::CrcAlgorithm;
use md5::{Digest as _, Md5};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Algorithm {
    Crc32,
    Crc32c,
    Crc64Nvme,
    Md5,
    Sha1,
    Sha256,
    Sha512,
    /// The name that git gives to a file's content.
    GitBlob,
}

impl Algorithm {
    fn length(self) -> usize {
        match self {
            Self::Crc32 | Self::Crc32c => 4,
            Self::Crc64Nvme => 8,
            Self::Md5 => 16,
            Self::Sha1 | Self::GitBlob => 20,
            Self::Sha256 => 32,
            Self::Sha512 => 64,
        }
    }
}

/// The constructors give `None` for what is no such digest: stores put other things in the same
/// fields.
#[derive(Clone, Debug)]
pub(crate) struct Checksum {
    algorithm: Algorithm,
    digest: Vec<u8>,
}

impl Checksum {
    pub fn from_hex(algorithm: Algorithm, text: &str) -> Option<Self> {
        let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
        let bytes = text
            .as_bytes()
            .chunks(2)
            .map(|pair| Some(digit(pair.first()?)? << 4 | digit(pair.get(1)?)?));
        Self::new(algorithm, bytes.collect::<Option<_>>()?)
    }

    pub fn from_base64(algorithm: Algorithm, text: &str) -> Option<Self> {
        Self::new(algorithm, STANDARD.decode(text).ok()?)
    }

    fn new(algorithm: Algorithm, digest: Vec<u8>) -> Option<Self> {
        (digest.len() == algorithm.length()).then_some(Self { algorithm, digest })
    }

    /// Whether it can stand for the content, which a checksum that is easy to collide with cannot.
    pub fn is_identity(&self) -> bool {
        matches!(
            self.algorithm,
            Algorithm::Sha256 | Algorithm::Sha512 | Algorithm::GitBlob
        )
    }

    pub fn matches(&self, content: &[u8]) -> bool {
        let mut check = self.start(content.len() as u64);
        check.update(content);
        check.passes()
    }

    /// Begins to check content of `size` bytes.
    pub fn start(&self, size: u64) -> Check {
        let crc = |algorithm| State::Crc(Box::new(crc_fast::Digest::new(algorithm)));
        let sha = |algorithm| State::Sha(digest::Context::new(algorithm));
        let state = match self.algorithm {
            Algorithm::Crc32 => crc(CrcAlgorithm::Crc32IsoHdlc),
            Algorithm::Crc32c => crc(CrcAlgorithm::Crc32Iscsi),
            Algorithm::Crc64Nvme => crc(CrcAlgorithm::Crc64Nvme),
            Algorithm::Md5 => State::Md5(Md5::new()),
            Algorithm::Sha1 | Algorithm::GitBlob => sha(&SHA1),
            Algorithm::Sha256 => sha(&SHA256),
            Algorithm::Sha512 => sha(&SHA512),
        };
        let mut check = Check {
            state,
            expected: self.digest.clone(),
        };
        if self.algorithm == Algorithm::GitBlob {
            check.update(format!("blob {size}\0").as_bytes());
        }
        check
    }
}

/// A comparison under way. It must be given the content in order.
pub(crate) struct Check {
    state: State,
    expected: Vec<u8>,
}

enum State {
    Crc(Box<crc_fast::Digest>),
    Md5(Md5),
    Sha(digest::Context),
}

impl Check {
    /// It blocks.
    pub fn read(&mut self, file: &File, range: Range<u64>) -> io::Result<()> {
        const STEP: usize = 128 << 10;
        let mut buffer = vec![0; STEP];
        for offset in range.clone().step_by(STEP) {
            let bytes = &mut buffer[..(range.end - offset).min(STEP as u64) as usize];
            file.read_exact_at(bytes, offset)?;
            self.update(bytes);
        }
        Ok(())
    }

    fn update(&mut self, bytes: &[u8]) {
        match &mut self.state {
            State::Crc(state) => state.update(bytes),
            State::Md5(state) => state.update(bytes),
            State::Sha(state) => state.update(bytes),
        }
    }

    pub fn passes(self) -> bool {
        match self.state {
            // A 32-bit one is in the low half.
            State::Crc(state) => crc_fast::Digest::finalize(&state)
                .to_be_bytes()
                .ends_with(&self.expected),
            State::Md5(state) => state.finalize()[..] == self.expected,
            State::Sha(state) => state.finish().as_ref() == self.expected,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Algorithm::*, Checksum};

    #[test]
    fn each_algorithm_gives_its_published_check_value() {
        for (algorithm, digest) in [
            (Crc32, "cbf43926"),
            (Crc32c, "E3069283"),
            (Crc64Nvme, "ae8b14860a799888"),
            (Md5, "25f9e794323b453885f5181f1b624d0b"),
            (Sha1, "f7c3bc1d808e04732adf679965ccc34ca7ae3441"),
            (
                Sha256,
                "15e2b0d3c33891ebb0f1ef609ec419420c20e320ce94c65fbc8c3312448eb225",
            ),
        ] {
            let checksum = Checksum::from_hex(algorithm, digest).unwrap();
            assert!(
                checksum.matches(b"123456789") && !checksum.matches(b"123456780"),
                "{algorithm:?}"
            );
        }
    }

    #[test]
    fn what_is_no_digest_is_passed_over() {
        for text in [
            "25f9e794323b453885f5181f1b624d0b-2",
            "25f9e794323b453885f5181f1b624d0",
            "é",
            "",
            &"*".repeat(32),
        ] {
            assert!(Checksum::from_hex(Md5, text).is_none(), "{text}");
        }
        assert!(Checksum::from_base64(Crc32, "y/Q5Jg==-3").is_none());
    }
}
