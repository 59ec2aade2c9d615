//! The reader and the schemas, against kubectl, a real API server and KServe's CRDs.

mod conversion;
mod crds;
mod limits;
mod lines;
mod reader;
mod support;
mod writer;
