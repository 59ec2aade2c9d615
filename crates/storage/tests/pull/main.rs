//! Pulls from real servers where they can be had, and from servers of our own that misbehave on
//! cue.

mod again;
mod archives;
mod chaos;
mod checksums;
mod clouds;
mod confidential;
mod emulators;
mod faults;
mod git;
mod hdfs;
mod hub;
mod identities;
mod local;
mod modelscope;
mod oci;
mod one_file;
mod properties;
mod revisions;
mod s3;
mod support;
mod web;
