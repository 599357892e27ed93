//! `lastcall-agent`, which a test can point only at a mock.

use std::path::Path;
use std::process::Command;

use super::{Mock, Process};

pub fn agent(node: &str, kubeconfig: &Path, mock: &Mock) -> Command {
    let mut command = Process::command(env!("CARGO_BIN_EXE_lastcall-agent"));
    command.env("NODE_NAME", node).env("KUBECONFIG", kubeconfig);
    command.env("LASTCALL_METADATA_URL", &mock.url).env("LASTCALL_LISTEN", "127.0.0.1:0");
    command
}
