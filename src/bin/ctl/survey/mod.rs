//! What a notice would do, foreseen with the controller's own rules.

mod machines;
mod pods;

pub use self::machines::{Machines, Management};
pub use self::pods::{Budgets, Resident, residents};
