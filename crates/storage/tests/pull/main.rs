//! Pulls from real servers where they can be had, and from servers of our own that misbehave on cue.

mod archives;
mod clouds;
mod faults;
mod hub;
mod local;
mod properties;
mod s3;
mod support;
mod web;
