//! One of our programs, running.

use std::fs;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{eventually, http_client};

/// Killed when dropped. Its output is printed if the test is failing.
pub struct Process {
    command_line: String,
    child: Child,
    output: NamedTempFile,
    /// Kills the child should the test itself be killed, and so never drop it.
    watchdog: Child,
}

impl Process {
    /// A command that logs JSON and inherits nothing, so that no setting of the developer's own,
    /// least of all a kubeconfig, reaches it.
    pub fn command(program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("LASTCALL_LOG_FORMAT", "json");
        command
    }

    pub fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || output.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(file()).stderr(file()).spawn().unwrap();
        let watchdog = Command::new("sh")
            .args(["-c", r#"read -r _; kill -KILL "$0""#, &child.id().to_string()])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        Self { command_line: format!("{command:?}"), child, output, watchdog }
    }

    /// Standard output and error so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()).into_owned()
    }

    /// The log records so far: `level`, `message` and each field.
    pub fn logs(&self) -> Vec<Value> {
        json_lines(&self.output())
    }

    /// Waits for the first record that has `text` in any field.
    pub async fn logged(&self, text: &str) -> Value {
        eventually(&format!("a log line with {text:?}"), async || {
            self.logs().into_iter().find(|record| record.to_string().contains(text))
        })
        .await
    }

    /// Gets `/metrics`, `/healthz` or `/readyz` from a program that has `--listen 127.0.0.1:0`.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let serving = self.logged("serving metrics and health").await;
        let url = format!("http://{}{path}", serving["address"].as_str().unwrap());
        let response = http_client().get(url).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub async fn ready(&self) {
        eventually("readiness", async || self.get("/readyz").await.0 == 200).await;
    }

    /// The value of a series, spelled as `/metrics` does: `name{label="value"}`.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let (_, metrics) = self.get("/metrics").await;
        metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// For a controller that tests share, and that a failing test therefore does not drop.
    pub fn explain_a_panic(&self) {
        if std::thread::panicking() {
            let output = self.output();
            let warnings = output.lines().filter(|line| line.contains("cannot"));
            eprintln!("--- the controller's failures\n{}", warnings.collect::<Vec<_>>().join("\n"));
        }
    }

    pub fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "it has already ended");
        kill_process(self.id(), signal).unwrap();
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the process to end", async || self.exit_status()).await
    }

    pub fn is_running(&mut self) -> bool {
        self.exit_status().is_none()
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        // Once the child is reaped, its id may become another's.
        self.child.try_wait().unwrap().inspect(|_| drop(self.watchdog.kill()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for process in [&mut self.watchdog, &mut self.child] {
            let _ = process.kill();
            let _ = process.wait();
        }
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.command_line, self.output());
        }
    }
}

/// Passes over what is not JSON, such as a line that is still being written.
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
