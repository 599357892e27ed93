//! What the kernel says that a process uses.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::harness::Process;

/// In MiB, with the pages of its binary.
pub fn peak_memory(process: &Process) -> f64 {
    memory(process, "VmHWM")
}

/// In MiB, without the pages of its binary, which the kernel may take back and so hide a leak.
pub fn own_memory(process: &Process) -> f64 {
    memory(process, "RssAnon")
}

/// Both programs work on one thread.
pub fn cpu_time(process: &Process) -> Duration {
    let schedule = fs::read_to_string(proc_file(process, "schedstat")).unwrap();
    Duration::from_nanos(schedule.split_whitespace().next().unwrap().parse().unwrap())
}

pub fn sockets(process: &Process) -> usize {
    let files = fs::read_dir(proc_file(process, "fd")).unwrap();
    let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

fn memory(process: &Process, field: &str) -> f64 {
    let status = fs::read_to_string(proc_file(process, "status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn proc_file(process: &Process, file: &str) -> PathBuf {
    format!("/proc/{}/{file}", process.id().as_raw_pid()).into()
}
