//! Undoes a body's `Content-Encoding`, so that a record's content is what its content type says.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use salver_http::{Budget, Reservation};

use super::record::{self, Record};

/// A larger window is not allowed in HTTP, and would be allocated on the caller's word.
const ZSTD_WINDOW_LOG: u32 = 23;

/// A body that cannot be decoded, or would then not fit the queue, stays as it is under a content
/// type that says so.
pub(super) async fn decode(mut record: Record, budget: &Arc<Budget>) -> Record {
    let coding = record
        .call
        .content_encoding
        .take()
        .map(|value| record::text(&value).to_ascii_lowercase());
    let Some(coding) = coding.filter(|coding| coding != "identity" && !record.body.is_empty())
    else {
        return record;
    };
    let (body, budget, name) = (record.body.clone(), budget.clone(), coding.clone());
    let besides_body = record.reservation.bytes() - body.len();
    // Off the thread that carries the predictions.
    match tokio::task::spawn_blocking(move || {
        expand(
            &name,
            &body,
            budget.reserve(besides_body)?,
            budget.limit() / 4,
        )
    })
    .await
    {
        Ok(Some((body, reservation))) => (record.body, record.reservation) = (body, reservation),
        _ => {
            let token = String::from_iter(
                coding
                    .chars()
                    .filter(|c| c.is_ascii_alphanumeric() || "-,".contains(*c)),
            );
            record.call.content_type = Some(record::header(&format!(
                "application/octet-stream; encoding=\"{token}\""
            )));
        }
    }
    record
}

/// `limit` keeps one small request from pushing the records of others out of the queue.
fn expand(
    coding: &str,
    body: &[u8],
    mut reservation: Reservation,
    limit: usize,
) -> Option<(Bytes, Reservation)> {
    let mut decoder = decoder(coding, body).ok()?;
    let (mut plain, mut buffer) = (Vec::new(), [0; 32 << 10]);
    loop {
        match decoder.read(&mut buffer).ok()? {
            0 => return Some((plain.into_boxed_slice().into(), reservation)),
            length if plain.len() + length <= limit && reservation.grow(length) => {
                plain.extend_from_slice(&buffer[..length])
            }
            _ => return None,
        }
    }
}

fn decoder<'a>(coding: &str, body: &'a [u8]) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match coding {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
        "deflate" => Box::new(ZlibDecoder::new(body)),
        "zstd" => {
            let mut decoder = zstd::Decoder::with_buffer(body)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        _ => return Err(io::ErrorKind::Unsupported.into()),
    })
}
