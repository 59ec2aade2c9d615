//! A gateway between real sockets on loopback, with a table that the tests write.

mod access;
mod auth;
mod engines;
mod failures;
mod fallback;
mod http2;
mod keys;
mod limits;
mod local;
mod openai;
mod prefill;
mod protocols;
mod queue;
mod records;
mod releases;
mod replicas;
mod scheduling;
mod support;
mod usage;
mod versions;
