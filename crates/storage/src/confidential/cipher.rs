//! JWE's content encryptions (RFC 7518, section 5), a chunk at a time.
//!
//! The libraries offer these only for a message that is in memory whole, so each is put together
//! here from its two halves: a mode of AES, and a MAC over the ciphertext.

use aws_lc_rs::{
    cipher::{
        AES_128, AES_192, AES_256, DecryptionContext, EncryptingKey, StreamingDecryptingKey,
        UnboundCipherKey,
    },
    constant_time,
    error::Unspecified,
    hmac::{self, HMAC_SHA256, HMAC_SHA384, HMAC_SHA512},
};
use ghash::{GHash, universal_hash::UniversalHash};

pub(super) const WRONG_KEY: &str = "the key is not the right one, or the file was altered";
pub(super) const UNKNOWN: &str = "its \"enc\" is neither AES-GCM nor AES-CBC with HMAC";

const BLOCK: usize = 16;
/// Beyond this, GCM's 32-bit counter would wrap.
const MAX_GCM: u64 = ((1 << 32) - 2) * BLOCK as u64;

pub(super) struct Cipher {
    aes: StreamingDecryptingKey,
    mac: Mac,
    aad_bits: u64,
    buffer: Vec<u8>,
}

enum Mac {
    Gcm {
        hash: Box<GHash>,
        mask: [u8; BLOCK],
        length: u64,
    },
    Hmac(Box<hmac::Context>),
}

impl Cipher {
    pub fn new(name: &str, key: &[u8], iv: &[u8], aad: &[u8]) -> Result<Self, &'static str> {
        let (aes, hmac) = match name {
            "A128GCM" => (&AES_128, None),
            "A192GCM" => (&AES_192, None),
            "A256GCM" => (&AES_256, None),
            "A128CBC-HS256" => (&AES_128, Some(HMAC_SHA256)),
            "A192CBC-HS384" => (&AES_192, Some(HMAC_SHA384)),
            "A256CBC-HS512" => (&AES_256, Some(HMAC_SHA512)),
            _ => return Err(UNKNOWN),
        };
        let aes = |key| UnboundCipherKey::new(aes, key);
        let start = || -> Result<_, Unspecified> {
            let Some(algorithm) = hmac else {
                let iv = <[u8; 12]>::try_from(iv)?;
                let counter = |count: u32| {
                    <[u8; BLOCK]>::try_from([&iv[..], &count.to_be_bytes()].concat().as_slice())
                };
                let encrypt = |mut block: [u8; BLOCK]| {
                    EncryptingKey::ecb(aes(key)?)?
                        .encrypt(&mut block)
                        .map(|_| block)
                };
                let mut hash = Box::new(GHash::new(&encrypt([0; BLOCK])?.into()));
                hash.update_padded(aad);
                let stream = StreamingDecryptingKey::ctr(
                    aes(key)?,
                    DecryptionContext::Iv128(counter(2)?.into()),
                )?;
                return Ok((
                    stream,
                    Mac::Gcm {
                        hash,
                        mask: encrypt(counter(1)?)?,
                        length: 0,
                    },
                ));
            };
            let (mac_key, aes_key) = key.split_at(key.len() / 2);
            let mut mac = Box::new(hmac::Context::with_key(&hmac::Key::new(algorithm, mac_key)));
            mac.update(aad);
            mac.update(iv);
            let context = DecryptionContext::Iv128(<[u8; BLOCK]>::try_from(iv)?.into());
            Ok((
                StreamingDecryptingKey::cbc_pkcs7(aes(aes_key)?, context)?,
                Mac::Hmac(mac),
            ))
        };
        let (aes, mac) = start().map_err(|_| WRONG_KEY)?;
        Ok(Self {
            aes,
            mac,
            aad_bits: aad.len() as u64 * 8,
            buffer: Vec::new(),
        })
    }

    /// Every chunk but the last must be a whole number of blocks.
    pub fn update(&mut self, ciphertext: &[u8]) -> Result<&[u8], &'static str> {
        match &mut self.mac {
            Mac::Gcm { hash, length, .. } => {
                hash.update_padded(ciphertext);
                *length += ciphertext.len() as u64;
                if *length > MAX_GCM {
                    return Err("it is longer than the 64 GiB that AES-GCM allows");
                }
            }
            Mac::Hmac(mac) => mac.update(ciphertext),
        }
        self.buffer.resize(ciphertext.len() + 2 * BLOCK, 0);
        let length = self
            .aes
            .update(ciphertext, &mut self.buffer)
            .map_err(|_| WRONG_KEY)?
            .written()
            .len();
        Ok(&self.buffer[..length])
    }

    /// Checks the tag, and only then the padding. Returns the last bytes of the content.
    pub fn finish(self, tag: &[u8]) -> Result<Vec<u8>, &'static str> {
        let computed: Vec<u8> = match self.mac {
            Mac::Gcm {
                mut hash,
                mask,
                length,
            } => {
                hash.update_padded(
                    &[self.aad_bits.to_be_bytes(), (length * 8).to_be_bytes()].concat(),
                );
                hash.finalize()
                    .iter()
                    .zip(mask)
                    .map(|(hash, mask)| hash ^ mask)
                    .collect()
            }
            Mac::Hmac(mut mac) => {
                mac.update(&self.aad_bits.to_be_bytes());
                let full = mac.sign();
                full.as_ref()[..full.as_ref().len() / 2].to_vec()
            }
        };
        constant_time::verify_slices_are_equal(&computed, tag).map_err(|_| WRONG_KEY)?;
        Ok(self
            .aes
            .finish(&mut [0; 2 * BLOCK])
            .map_err(|_| WRONG_KEY)?
            .written()
            .to_vec())
    }
}
