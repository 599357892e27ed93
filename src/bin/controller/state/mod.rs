//! What the leader knows beyond the fleet, kept up to date by the watches in `io`.

pub mod group;
pub mod ledger;
pub mod node_pods;
pub mod pools;
pub mod stored;
pub mod term;
