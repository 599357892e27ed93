//! The thin shell around `decide`: watches in, calls out, each with a timeout.

mod clean_up;
mod connection;
mod control;
mod discovery;
mod gauges;
mod inbox;
mod leader;
mod lease;
mod log;
mod metrics;
mod perform;
mod pools;
mod queue;
mod rights;
mod sources;
mod watch;
mod webhook;

pub use clean_up::clean_up;
pub use connection::Connection;
pub use control::{Ended, control};
pub use metrics::Metrics;
pub use webhook::Webhook;
