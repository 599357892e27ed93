//! What the leader knows beyond the fleet, kept up to date by the watches in `io`.

<<<<<<< HEAD
=======
pub mod agents;
pub mod group;
pub mod ledger;
>>>>>>> b49c81f (Add SpotPool, and Retirements that shrink)
pub mod node_pods;
pub mod pools;
pub mod term;

pub use lastcall::resources::stored;
