//! Reads a response's head, and finds the end of its body (RFC 9112, sections 6.3 and 7.1).

use std::mem::MaybeUninit;

use bytes::{Buf, Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use httparse::{ParserConfig, Status};

use crate::headers::drop_hop_headers;

const LONGEST_HEAD: usize = 256 << 10;
const MOST_HEADERS: usize = 1000;
/// Of a chunk's size, or of a trailer.
const LONGEST_LINE: usize = 16 << 10;

pub(super) struct Head {
    pub status: StatusCode,
    pub framing: Framing,
    pub stays_open: bool,
}

impl Head {
    /// `None` until all of it has come. Interim responses are passed over. It replaces what is in
    /// `headers`.
    pub fn take(
        unread: &mut BytesMut,
        headers: &mut HeaderMap,
        is_bodiless: bool,
    ) -> Result<Option<Head>, String> {
        let malformed =
            |cause: &dyn std::fmt::Display| format!("its response is malformed: {cause}");
        while !unread.is_empty() {
            let (mut parsed, mut room) = (
                httparse::Response::new(&mut []),
                [MaybeUninit::uninit(); MOST_HEADERS],
            );
            let length = match ParserConfig::default().parse_response_with_uninit_headers(
                &mut parsed,
                unread,
                &mut room,
            ) {
                Ok(Status::Complete(length)) => length,
                Ok(Status::Partial) if unread.len() < LONGEST_HEAD => break,
                Ok(Status::Partial) => {
                    return Err(format!(
                        "its response's head is over {} KiB",
                        LONGEST_HEAD >> 10
                    ));
                }
                Err(cause) => return Err(malformed(&cause)),
            };
            let status = StatusCode::from_u16(parsed.code.unwrap_or_default())
                .map_err(|cause| malformed(&cause))?;
            // One copy for all values, so that they do not hold on to the buffer.
            let (text, start) = (
                Bytes::copy_from_slice(&unread[..length]),
                unread.as_ptr().addr(),
            );
            headers.clear();
            for httparse::Header { name, value } in parsed.headers.iter() {
                let name =
                    HeaderName::from_bytes(name.as_bytes()).map_err(|cause| malformed(&cause))?;
                let at = if value.is_empty() {
                    0
                } else {
                    value.as_ptr().addr() - start
                };
                let value = HeaderValue::from_maybe_shared(text.slice(at..at + value.len()));
                headers.append(name, value.map_err(|cause| malformed(&cause))?);
            }
            let is_current = parsed.version == Some(1);
            unread.advance(length);
            if status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS {
                continue;
            }
            let is_bodiless = is_bodiless || matches!(status.as_u16(), 101 | 204 | 304);
            let framing = if is_bodiless {
                Framing::ENDED
            } else {
                Framing::of(headers).map_err(|it| malformed(&it))?
            };
            let is_closed =
                words(headers, &CONNECTION).any(|word| word.eq_ignore_ascii_case(b"close"));
            drop_hop_headers(headers);
            return Ok(Some(Head {
                status,
                framing,
                stays_open: is_current && !is_closed,
            }));
        }
        Ok(None)
    }
}

pub(super) fn upgrade(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

fn words<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii)
}

/// What comes next in a body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Framing {
    Length(u64),
    UntilClosed,
    ChunkSize,
    /// This much data, and then the end of the line.
    Chunk(u64),
    Trailers,
}

pub(super) enum Piece {
    Data(Bytes),
    /// More must be read.
    Wanted,
    End,
}

impl Framing {
    pub const ENDED: Framing = Framing::Length(0);

    fn of(headers: &mut HeaderMap) -> Result<Framing, &'static str> {
        if headers.contains_key(TRANSFER_ENCODING) {
            headers.remove(CONTENT_LENGTH);
            let is_chunked = words(headers, &TRANSFER_ENCODING)
                .map(|word| word.eq_ignore_ascii_case(b"chunked"))
                .eq([true]);
            return is_chunked
                .then_some(Framing::ChunkSize)
                .ok_or("it has a transfer coding other than chunked");
        }
        let mut lengths = words(headers, &CONTENT_LENGTH);
        let Some(first) = lengths.next() else {
            return Ok(Framing::UntilClosed);
        };
        let is_plain = first.iter().all(u8::is_ascii_digit) && lengths.all(|other| other == first);
        let length = str::from_utf8(first)
            .ok()
            .filter(|_| is_plain)
            .and_then(|length| length.parse().ok());
        length
            .map(Framing::Length)
            .ok_or("its length is not one number")
    }

    pub fn take(&mut self, unread: &mut BytesMut) -> Result<Piece, &'static str> {
        loop {
            let line = match self {
                Framing::Length(0) => return Ok(Piece::End),
                _ if unread.is_empty() => return Ok(Piece::Wanted),
                Framing::UntilClosed => return Ok(Piece::Data(unread.split().freeze())),
                Framing::Length(left) | Framing::Chunk(left @ 1..) => {
                    let data = unread.split_to((*left).min(unread.len() as u64) as usize);
                    *left -= data.len() as u64;
                    return Ok(Piece::Data(data.freeze()));
                }
                _ => match unread
                    .iter()
                    .take(LONGEST_LINE)
                    .position(|byte| *byte == b'\n')
                {
                    Some(end) => &unread[..=end],
                    None if unread.len() < LONGEST_LINE => return Ok(Piece::Wanted),
                    None => return Err("a line among its chunks has no end"),
                },
            };
            *self = match (*self, line) {
                (Framing::Chunk(_), b"\r\n") => Framing::ChunkSize,
                (Framing::Trailers, b"\r\n") => Framing::ENDED,
                (Framing::Trailers, _) => Framing::Trailers,
                (Framing::ChunkSize, [first, ..]) if first.is_ascii_hexdigit() => {
                    match httparse::parse_chunk_size(line) {
                        Ok(Status::Complete((_, 0))) => Framing::Trailers,
                        Ok(Status::Complete((_, size))) => Framing::Chunk(size),
                        _ => return Err("a chunk's size is malformed"),
                    }
                }
                _ => return Err("a chunk is malformed"),
            };
            let length = line.len();
            unread.advance(length);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The body of a response that arrives `step` bytes at a time, if it is whole, and what is left
    /// after it.
    fn read(response: &[u8], step: usize) -> Option<(Vec<u8>, Vec<u8>)> {
        let (mut arrivals, mut unread, mut body) =
            (response.chunks(step), BytesMut::new(), Vec::new());
        let mut framing = loop {
            match Head::take(&mut unread, &mut HeaderMap::new(), false).ok()? {
                Some(head) => break head.framing,
                None => unread.extend(arrivals.next()?),
            }
        };
        loop {
            match framing.take(&mut unread).ok()? {
                Piece::Data(data) => body.extend(data),
                Piece::Wanted => unread.extend(arrivals.next()?),
                Piece::End => {
                    return Some((
                        body,
                        unread
                            .into_iter()
                            .chain(arrivals.flatten().copied())
                            .collect(),
                    ));
                }
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_response_ends_where_it_should_however_it_arrives(
            chunks in prop::collection::vec(prop::collection::vec(prop::sample::select(&b"0a\r\n"[..]), 1..40), 0..5),
            is_chunked in any::<bool>(),
            step in 1..90usize,
            (place, byte) in any::<(prop::sample::Index, u8)>(),
        ) {
            let mut response = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nempty:\r\n".to_vec();
            if is_chunked {
                response.extend(b"content-length: 1\r\nTransfer-Encoding: Chunked\r\n\r\n");
                chunks.iter().for_each(|data| response.extend([format!("{:X};a\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()));
                response.extend(b"0\r\na: b\r\n\r\n");
            } else {
                response.extend(format!("content-length: {}\r\n\r\n", chunks.concat().len()).bytes().chain(chunks.concat()));
            }
            prop_assert_eq!(read(&[&response[..], b"next"].concat(), step), Some((chunks.concat(), b"next".to_vec())));
            prop_assert_eq!(read(&response[..place.index(response.len())], step), None);
            *place.get_mut(&mut response) = byte;
            prop_assert_eq!(read(&response, step), read(&response, 1));
        }
    }
}
