//! Sends the same requests to two versions of a model, and says how far their outputs agree.
//!
//! The `call` crate reads the requests and sends them. The `analysis` crate judges each pair of
//! outputs, and `tally` sums them up in bounded memory for the `report`.

mod report;
mod run;
mod stats;
mod tally;

pub use report::Report;
pub use run::{Options, compare};
pub use salver_analysis::agreement::Tolerance;
