//! The leader's copies of our own custom resources.

use std::collections::BTreeMap;

use lastcall::fleet::Change;
use lastcall::fleet::object::Meta;
pub use lastcall::resources::stored::*;
use lastcall::resources::{
    HealthCheckSpec, HealthCheckStatus, RetirementPolicySpec, RetirementPolicyStatus, SpotPoolSpec,
    SpotPoolStatus,
};

pub type HealthCheck = Stored<HealthCheckSpec, HealthCheckStatus>;
pub type Policy = Stored<RetirementPolicySpec, RetirementPolicyStatus>;
pub type SpotPool = Stored<SpotPoolSpec, SpotPoolStatus>;

/// All of one kind, by name.
pub type Shelf<T> = BTreeMap<String, Result<T, Box<Unreadable>>>;

pub fn readable<T>(shelf: &Shelf<T>) -> impl Iterator<Item = &T> + Clone {
    shelf.values().flatten()
}

pub fn shelve<Spec, Status>(
    shelf: &mut Shelf<Stored<Spec, Status>>,
    change: Change<Reading<Spec, Status>>,
) {
    fn meta<Spec, Status>(reading: &Reading<Spec, Status>) -> &Meta {
        reading.as_ref().map_or_else(|unreadable| &unreadable.meta, |stored| &stored.meta)
    }
    match change {
        Change::Put(reading) => drop(shelf.insert(meta(&reading).name.clone(), reading)),
        Change::Remove { name, uid } => {
            if shelf.get(&name).is_some_and(|reading| meta(reading).uid == uid) {
                shelf.remove(&name);
            }
        }
    }
}
