//! A body in memory, counted for what it really takes.
//!
//! A large one has pages of its own. They are touched only as data arrives, are never copied to
//! grow, and go back to the system as soon as the body is dropped, none of which is true of the
//! heap.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use memmap2::{MmapMut, MmapOptions};

use crate::body::{Body, BodyError};
use crate::budget::{Budget, Reservation};

const LARGEST_ON_HEAP: usize = 64 << 10;
const PAGE: usize = 4 << 10;
/// About what a request's head and its connection's first buffers take.
const PER_REQUEST: usize = 24 << 10;
/// The most that a connection's read buffers grow by while a body arrives.
const READ_BUFFERS: usize = 40 << 10;
/// No body is read that is larger, whatever a budget allows.
const LARGEST: usize = 1 << 31;

pub struct Buffer {
    storage: Storage,
    length: usize,
    /// The length that was announced, or else the limit.
    largest: usize,
    reservation: Reservation,
}

enum Storage {
    Heap(Vec<u8>),
    Pages(MmapMut),
}

impl Buffer {
    /// An empty buffer for `body`, which may have `limit` bytes. Announcing a large body reserves
    /// nothing.
    pub fn for_body(body: &Body, budget: &Arc<Budget>, limit: usize) -> Result<Self, BodyError> {
        let hint = body.size_hint();
        let limit = limit.min(LARGEST);
        if hint.lower() > limit as u64 {
            return Err(BodyError::TooLarge(limit as u64));
        }
        Ok(Self {
            storage: Storage::Heap(Vec::new()),
            length: 0,
            largest: hint.exact().map_or(limit, |length| length as usize),
            reservation: budget.reserve(PER_REQUEST).ok_or(BodyError::NoRoom)?,
        })
    }

    pub fn push(&mut self, data: &[u8]) -> Result<(), BodyError> {
        let length = self.length + data.len();
        if length > self.largest {
            return Err(BodyError::TooLarge(self.largest as u64));
        }
        let size = match length {
            0..=LARGEST_ON_HEAP => length.next_power_of_two().min(self.largest),
            _ => length.next_multiple_of(PAGE),
        };
        self.reserve(size)?;
        if let Storage::Heap(bytes) = &mut self.storage {
            if length <= LARGEST_ON_HEAP {
                bytes.reserve_exact(size - bytes.len());
                bytes.extend_from_slice(data);
            } else {
                let mut pages = map(self.largest).map_err(|_| BodyError::NoRoom)?;
                pages[..bytes.len()].copy_from_slice(bytes);
                self.storage = Storage::Pages(pages);
            }
        }
        if let Storage::Pages(pages) = &mut self.storage {
            pages[self.length..length].copy_from_slice(data);
        }
        self.length = length;
        Ok(())
    }

    /// What a request with `size` bytes of data counts for.
    pub fn cost(size: usize) -> usize {
        PER_REQUEST + size + size.min(READ_BUFFERS)
    }

    /// Counts `size` bytes of data in all.
    fn reserve(&mut self, size: usize) -> Result<(), BodyError> {
        let more = Self::cost(size).saturating_sub(self.reservation.bytes());
        (self.reservation.grow(more).then_some(())).ok_or(BodyError::NoRoom)
    }

    /// It counts against its budget for as long as any slice of this is held.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(bytes) => bytes,
            Storage::Pages(pages) => &pages[..self.length],
        }
    }
}

fn map(length: usize) -> std::io::Result<MmapMut> {
    let pages = MmapOptions::new()
        .len(length)
        .no_reserve_swap()
        .map_anon()?;
    // A huge page would take 2 MiB at the first byte.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::NoHugePage);
    Ok(pages)
}

/// All of a body of at most `limit` bytes. Trailers are dropped.
pub async fn read_within(
    budget: &Arc<Budget>,
    mut body: Body,
    limit: usize,
) -> Result<Bytes, BodyError> {
    let mut buffer = Buffer::for_body(&body, budget, limit)?;
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame?.data_ref() {
            buffer.push(data)?;
        }
    }
    Ok(buffer.freeze())
}

#[cfg(test)]
mod tests {
    use http_body_util::StreamBody;
    use hyper::body::Frame;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[tokio::test]
    async fn a_body_counts_against_the_part_and_the_whole_until_its_last_slice_is_dropped() {
        let whole = Budget::new(2 << 20);
        let (part, other) = (whole.part(usize::MAX), whole.part(usize::MAX));
        let read = async |budget| read_within(budget, Body::whole(vec![0; 1 << 20]), 1 << 20).await;
        let slice = read(&part).await.unwrap().slice(..1);
        assert!(matches!(read(&other).await, Err(BodyError::NoRoom)));
        let taken = (1 << 20) + PER_REQUEST + READ_BUFFERS;
        assert_eq!([whole.used(), part.used(), other.used()], [taken, taken, 0]);
        drop(slice);
        assert!(read(&other).await.is_ok() && whole.used() == 0);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(3),
            cases: 64,
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_body_is_kept_whole_however_it_arrives(
            lengths in prop::collection::vec(0..40_000usize, 0..6),
        ) {
            let pieces = Vec::from_iter(lengths.iter().map(|it| vec![*it as u8; *it]));
            let frames = pieces.clone().into_iter().map(|it| Ok(Frame::data(it.into())));
            let body = Body::new(StreamBody::new(futures::stream::iter(frames)));
            let budget = Budget::new(1 << 20);
            let read = futures::executor::block_on(read_within(&budget, body, 1 << 20)).unwrap();
            prop_assert_eq!(&read[..], pieces.concat());
            prop_assert!(budget.used() >= read.len());
        }
    }
}
