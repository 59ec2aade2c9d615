//! The version of scikit-learn that a pickled model names. The file is only searched, since loading
//! it would run code, and need that very version.

use std::fmt;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Each estimator's state ends with it, so it comes within the first of a forest's trees.
const MOST_SEARCHED: u64 = 1 << 30;
const CHUNK: u64 = 1 << 20;
const OVERLAP: usize = 64;

/// The key, a few bytes that depend on the pickle's protocol, and the version.
static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?s-u)_sklearn_version.{1,16}?((\d\d?)\.(\d\d?)(?:\.(\d\d?))?(?:\.post\d)?)[^\d.]";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Debug, PartialEq)]
pub(super) struct Sklearn {
    text: String,
    numbers: [u8; 3],
}

impl Sklearn {
    /// joblib may have compressed the file.
    pub fn that_trained(model: &Path) -> Option<Self> {
        let mut file = BufReader::new(File::open(model).ok()?);
        let plain: Box<dyn Read> = match file.fill_buf().ok()? {
            [0x78, ..] => Box::new(flate2::bufread::ZlibDecoder::new(file)),
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::GzDecoder::new(file)),
            [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::BzDecoder::new(file)),
            [0xfd, b'7', b'z', ..] => Box::new(lzma_rust2::XzReader::new(file, false)),
            _ => Box::new(file),
        };
        let (mut plain, mut window) = (plain.take(MOST_SEARCHED), Vec::new());
        while (&mut plain).take(CHUNK).read_to_end(&mut window).ok()? > 0 {
            if let Some(found) = PATTERN.captures(&window) {
                let text = |group| str::from_utf8(found.get(group)?.as_bytes()).ok();
                return Some(Self {
                    text: text(1)?.to_owned(),
                    numbers: [2, 3, 4]
                        .map(|it| text(it).and_then(|it| it.parse().ok()).unwrap_or(0)),
                });
            }
            window.drain(..window.len().saturating_sub(OVERLAP));
        }
        None
    }

    /// Whether the environment whose programs are in `bin` has this version.
    pub fn is_in(&self, bin: &Path) -> bool {
        let record = format!("site-packages/scikit_learn-{}.dist-info", self.text);
        let mut pythons = fs::read_dir(bin.with_file_name("lib"))
            .into_iter()
            .flatten();
        pythons.any(|python| python.is_ok_and(|it| it.path().join(&record).exists()))
    }

    /// Its wheels do not work with NumPy 2, and not all of them say so.
    pub fn needs_numpy_1(&self) -> bool {
        self.numbers < [1, 4, 2]
    }

    /// The newest Python for which it has wheels, if that is older than MLServer's newest.
    pub fn newest_python(&self) -> Option<&'static str> {
        let first_wheels = [([1, 0, 1], "3.9"), ([1, 1, 3], "3.10"), ([1, 3, 1], "3.11")];
        let limit = first_wheels.iter().find(|(next, _)| self.numbers < *next);
        limit.map(|(_, python)| *python)
    }
}

/// As a requirement.
impl fmt::Display for Sklearn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "scikit-learn=={}", self.text)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn named_in(bytes: &[u8]) -> Option<String> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        Sklearn::that_trained(file.path()).map(|it| it.text)
    }

    #[test]
    fn each_protocol_of_pickle_names_the_version() {
        for (bytes, version) in [
            (
                &b"V_sklearn_version\np12\nV0.22.2.post1\np13"[..],
                Some("0.22.2.post1"),
            ),
            (
                b"X\x10\0\0\0_sklearn_versionq1X\x05\0\0\x001.3.2q2",
                Some("1.3.2"),
            ),
            (
                b"\x8c\x10_sklearn_version\x94\x8c\x061.10.0\x94",
                Some("1.10.0"),
            ),
            (b"\x8c\x10_sklearn_version\x94\x8c\x081.7.dev0\x94", None),
            (b"\x78 is not zlib", None),
            (b"", None),
        ] {
            assert_eq!(named_in(bytes).as_deref(), version);
        }
    }

    #[test]
    fn it_is_found_across_chunks_of_a_compressed_file() {
        let mut packed = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
        packed.write_all(&vec![0; CHUNK as usize - 23]).unwrap();
        packed
            .write_all(b"_sklearn_version\x94\x8c\x051.6.1\x94")
            .unwrap();
        assert_eq!(named_in(&packed.finish().unwrap()).unwrap(), "1.6.1");
    }
}
