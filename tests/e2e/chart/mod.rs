//! The Helm chart.

mod agent_rights;
mod lifecycle;
mod rendering;
mod scheduling;
