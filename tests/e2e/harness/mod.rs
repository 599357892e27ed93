//! What the tests stand on. Helpers panic on failure, unless their name begins with `try_`.

mod agent;
mod api;
mod audit;
mod cluster;
mod controller;
mod credentials;
mod helm;
mod kubelet;
mod machines;
mod mock;
mod objects;
#[path = "../../../src/bin/ctl/lab/pki.rs"]
mod pki;
mod process;
mod prometheus;
mod proxy;
mod tools;
mod wait;

pub use self::agent::agent;
pub use self::api::Api;
pub use self::cluster::Cluster;
pub use self::controller::{CONTROLLER, controller, in_seconds, terminating, time};
pub use self::helm::{NAMESPACE, try_render};
pub use self::machines::{MachineApi, Pool, Spot};
pub use self::mock::Mock;
pub use self::objects::{condition, name, named, node, pod};
pub use self::process::Process;
pub use self::prometheus::Prometheus;
pub use self::proxy::{Fault, Proxy};
pub use self::tools::tool;
pub use self::wait::eventually;

pub const LASTCALL: &str = env!("CARGO_BIN_EXE_lastcall");
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
