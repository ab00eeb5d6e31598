//! What runs before and beside a MinIO server.

mod prepare;
mod rejoin;

pub use self::{
    prepare::{Prepare, UNUSABLE},
    rejoin::Rejoin,
};
