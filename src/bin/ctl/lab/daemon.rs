//! A child process that logs to a file and dies with its owner.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, bail};

const LOG_LINES_IN_AN_ERROR: usize = 10;

pub struct Daemon {
    name: &'static str,
    child: Child,
    log: PathBuf,
}

impl Daemon {
    /// Runs `command` in `folder`, with its output in `<name>.log` there.
    pub fn start(name: &'static str, command: &mut Command, folder: &Path) -> anyhow::Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let file = File::create(&log)?;
        command.current_dir(folder).stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child =
            command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(Self { name, child, log })
    }

    pub fn ensure_running(&mut self) -> anyhow::Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} ended ({status}). {}", self.name, self.last_words()),
            None => Ok(()),
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// The end of the log, for an error message: the file itself is about to be removed.
    pub fn last_words(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let last = &lines[lines.len().saturating_sub(LOG_LINES_IN_AN_ERROR)..];
        format!("The log of {} ends:\n{}", self.name, last.join("\n"))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Nothing here is worth a graceful stop. Waiting frees the folder for its removal.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
