//! The records that are being copied or are waiting for the sink, within one limit on their size.

use std::sync::Arc;

use http::HeaderMap;
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::record::{Call, Kind, Record};
use crate::metrics::{Loss, Metrics};
use salver_http::{Budget, Reservation, Tap};

/// What a record holds besides its body and headers.
const RECORD_BYTES: usize = 512;

pub(super) struct Queue {
    pub budget: Arc<Budget>,
    records: mpsc::UnboundedSender<Record>,
    metrics: Arc<Metrics>,
}

/// A record whose body is still arriving. It ends in the queue or in a count of losses.
pub(super) struct Draft {
    queue: Arc<Queue>,
    kind: Kind,
    /// With none, the record bears the time at which its body ended.
    time: Option<Timestamp>,
    body: Vec<u8>,
    /// Taken when it is submitted.
    rest: Option<(Call, Reservation)>,
    loss: Loss,
}

impl Queue {
    pub fn new(
        bytes: usize,
        metrics: &Arc<Metrics>,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Record>) {
        let (records, receiver) = mpsc::unbounded_channel();
        (
            Arc::new(Self {
                budget: Budget::new(bytes),
                records,
                metrics: metrics.clone(),
            }),
            receiver,
        )
    }

    /// `least` is the size that the body is known to have. It reserves nothing, since a caller may
    /// never send it.
    pub fn draft(
        self: &Arc<Self>,
        kind: Kind,
        call: Call,
        time: Option<Timestamp>,
        least: u64,
    ) -> Option<Draft> {
        let is_too_large = least > self.budget.limit() as u64;
        let Some(reservation) = self
            .budget
            .reserve(RECORD_BYTES + call.size())
            .filter(|_| !is_too_large)
        else {
            self.metrics
                .log_dropped(if is_too_large {
                    Loss::TooLarge
                } else {
                    Loss::QueueFull
                })
                .inc();
            return None;
        };
        let rest = Some((call, reservation));
        Some(Draft {
            queue: self.clone(),
            kind,
            time,
            body: Vec::new(),
            rest,
            loss: Loss::Incomplete,
        })
    }
}

impl Tap for Draft {
    /// Copies the data, which would otherwise keep a connection's whole buffer alive. `None` if
    /// there is no room.
    fn add(mut self, data: &[u8]) -> Option<Self> {
        let (_, reservation) = self.rest.as_mut()?;
        if !reservation.grow(data.len()) {
            let is_too_large = reservation.bytes() + data.len() > self.queue.budget.limit();
            self.loss = if is_too_large {
                Loss::TooLarge
            } else {
                Loss::QueueFull
            };
            return None;
        }
        self.body.extend_from_slice(data);
        Some(self)
    }

    fn end(mut self, _trailers: Option<&HeaderMap>) {
        let Some((call, reservation)) = self.rest.take() else {
            return;
        };
        let (time, body) = (
            self.time.unwrap_or_else(Timestamp::now),
            std::mem::take(&mut self.body),
        );
        let body = body.into_boxed_slice().into();
        // The receiver lives as long as the process.
        let _ = self.queue.records.send(Record {
            kind: self.kind,
            call,
            time,
            body,
            reservation,
        });
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.rest.is_some() {
            self.queue.metrics.log_dropped(self.loss).inc();
        }
    }
}
