//! What the leader knows beyond the fleet, kept up to date by the watches in `io`.

pub mod node_pods;
pub mod term;

pub use lastcall::resources::stored;
