//! The Helm chart.

mod agent_rights;
mod rendering;
mod scheduling;
