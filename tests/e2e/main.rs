//! Tests that run the real `salver` binary against real servers. `tests/run` gets those; see
//! docs/reference/testing.md.
//!
//! They are one binary because each test binary is linked on its own, which takes longer than most
//! tests.

mod calls;
mod chart;
mod compare;
mod connection;
mod docs;
mod faults;
mod gateway;
mod layout;
mod offline;
mod operator;
mod output;
mod parity;
mod pods;
mod pull;
mod rig;
mod router;
mod serve;
mod sidecar;
mod support;
mod watch;
