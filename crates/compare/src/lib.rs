//! Sends the same requests to two versions of a model, and says how far their outputs agree.
//!
//! `requests` turns files into cases, and each `side` fits a case to its server. The `analysis`
//! crate judges each pair of outputs, and `tally` sums them up in bounded memory for the `report`.

mod error;
mod report;
mod requests;
mod run;
mod side;
mod stats;
mod tally;
mod transport;

pub use error::Error;
pub use report::Report;
pub use requests::{Reading, Requests};
pub use run::{Options, compare};
pub use salver_analysis::agreement::Tolerance;
pub use side::Side;
pub use transport::{Http, Transport};
