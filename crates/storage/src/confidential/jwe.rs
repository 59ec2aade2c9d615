//! The JWE format (RFC 7516), read as a stream: a file of weights is too large to hold in memory.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
};

use aws_lc_rs::key_wrap::{AES_128, AES_256, AesKek, KeyWrap};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64, read::DecoderReader};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::cipher::{Cipher, UNKNOWN, WRONG_KEY};
use crate::{Error, Result, error::At};

/// All but the ciphertext must lie this near to either end of the file.
const MARGIN: u64 = 64 << 10;
/// A whole number of AES blocks.
const CHUNK: usize = 256 << 10;
const MALFORMED: &str = "it is not a JWE in the compact or the flattened JSON form";

/// Writes the content of `source` to `target`. After an error, what was written must not be used.
/// It blocks.
pub(super) fn decrypt(name: &str, source: &Path, target: &Path, key: &[u8]) -> Result<()> {
    let refuse = |reason| Error::Decrypt {
        name: name.to_owned(),
        reason,
    };
    let mut file = File::open(source).at(source)?;
    let (envelope, span) = Envelope::read(&file)
        .at(source)?
        .ok_or_else(|| refuse(MALFORMED))?;
    let (mut cipher, tag) = envelope.open(key).map_err(refuse)?;

    file.seek(SeekFrom::Start(span.start)).at(source)?;
    let mut ciphertext = DecoderReader::new(
        BufReader::with_capacity(CHUNK, file.take(span.end - span.start)),
        &BASE64,
    );
    let mut output = File::create_new(target).at(target)?;
    let mut chunk = Vec::with_capacity(CHUNK);
    loop {
        chunk.clear();
        match ciphertext
            .by_ref()
            .take(CHUNK as u64)
            .read_to_end(&mut chunk)
        {
            Ok(0) => {
                return output
                    .write_all(&cipher.finish(&tag).map_err(refuse)?)
                    .at(target);
            }
            Ok(_) => output
                .write_all(cipher.update(&chunk).map_err(refuse)?)
                .at(target)?,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                return Err(refuse(MALFORMED));
            }
            Err(error) => return Err(error).at(source),
        }
    }
}

/// A JWE without its ciphertext. The texts are in base64.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    protected: String,
    unprotected: Map<String, Value>,
    header: Map<String, Value>,
    encrypted_key: String,
    aad: Option<String>,
    iv: String,
    tag: String,
}

impl Envelope {
    /// Also returns where the ciphertext is.
    fn read(file: &File) -> io::Result<Option<(Self, Range<u64>)>> {
        let size = file.metadata()?.len();
        let read = |range: Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
        };
        let head = read(0..size.min(MARGIN))?;
        let Some(start) = str::from_utf8(&head).ok().and_then(ciphertext_start) else {
            return Ok(None);
        };
        let tail_start = size.saturating_sub(MARGIN).max(start as u64);
        let tail = read(tail_start..size)?;
        let Some(end) = tail.iter().position(|byte| matches!(byte, b'.' | b'"')) else {
            return Ok(None);
        };
        let envelope = String::from_utf8([&head[..start], &tail[end..]].concat())
            .ok()
            .and_then(|text| Self::parse(&text));
        Ok(envelope.map(|envelope| (envelope, start as u64..tail_start + end as u64)))
    }

    fn parse(text: &str) -> Option<Self> {
        if text.trim_start().starts_with('{') {
            return serde_json::from_str(text).ok();
        }
        let parts: Vec<_> = text.trim().split('.').map(str::to_owned).collect();
        let [protected, encrypted_key, iv, _, tag] = parts.try_into().ok()?;
        Some(Self {
            protected,
            encrypted_key,
            iv,
            tag,
            ..Self::default()
        })
    }

    /// The cipher for the content, and the tag that it must arrive at.
    fn open(&self, key: &[u8]) -> Result<(Cipher, Vec<u8>), &'static str> {
        let decode = |text: &str| BASE64.decode(text).map_err(|_| MALFORMED);
        let protected: Map<_, _> =
            serde_json::from_slice(&decode(&self.protected)?).map_err(|_| MALFORMED)?;
        let field = |name| {
            [&protected, &self.unprotected, &self.header]
                .into_iter()
                .find_map(|header| header.get(name))
        };
        if field("zip").or(field("crit")).is_some() {
            return Err("its header asks for compression or an extension, which are not supported");
        }
        let unwrap = |aes| {
            let wrapped = decode(&self.encrypted_key)?;
            let mut buffer = vec![0; wrapped.len()];
            let kek = AesKek::new(aes, key)
                .ok()
                .filter(|_| wrapped.len() >= 24)
                .ok_or(WRONG_KEY)?;
            kek.unwrap(&wrapped, &mut buffer)
                .map(|key| key.to_vec())
                .map_err(|_| WRONG_KEY)
        };
        let content_key = match field("alg").and_then(Value::as_str) {
            Some("dir") => key.to_vec(),
            Some("A128KW") => unwrap(&AES_128)?,
            Some("A256KW") => unwrap(&AES_256)?,
            _ => return Err("its \"alg\" is none of dir, A128KW and A256KW"),
        };
        let aad = self.aad.as_ref().map_or(self.protected.clone(), |aad| {
            format!("{}.{aad}", self.protected)
        });
        let encryption = field("enc").and_then(Value::as_str).ok_or(UNKNOWN)?;
        Ok((
            Cipher::new(encryption, &content_key, &decode(&self.iv)?, aad.as_bytes())?,
            decode(&self.tag)?,
        ))
    }
}

fn ciphertext_start(head: &str) -> Option<usize> {
    if !head.trim_start().starts_with('{') {
        return head.match_indices('.').nth(2).map(|(dot, _)| dot + 1);
    }
    let value = head
        .split_once("\"ciphertext\"")?
        .1
        .trim_start()
        .strip_prefix(':')?
        .trim_start()
        .strip_prefix('"')?;
    Some(head.len() - value.len())
}
