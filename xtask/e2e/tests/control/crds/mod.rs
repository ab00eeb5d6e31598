//! The CRDs.

pub mod corpus;
mod rules;
mod server;
mod serving;
mod types;
