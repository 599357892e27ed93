//! Output for people. All of it passes through here, so that text from a cluster stays text.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write, stderr, stdout};
use std::process::ExitCode;

use lastcall::process;

/// As a shell reports a program that SIGINT or SIGPIPE has ended.
const INTERRUPTED: u8 = 130;
const PIPE_CLOSED: u8 = 141;

/// How a command that ran to its end turned out. 1 is an error, and 2 is clap's for bad usage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Good = 0,
    Bad = 3,
}

impl Verdict {
    pub fn good_if(is_good: bool) -> Self {
        if is_good { Self::Good } else { Self::Bad }
    }
}

pub fn run(command: impl Future<Output = anyhow::Result<Verdict>>) -> ExitCode {
    let is_closed_pipe = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
    };
    match process::block_on(async |stop| stop.run_until_cancelled(command).await.transpose()) {
        Ok(Some(verdict)) => ExitCode::from(verdict as u8),
        Ok(None) => ExitCode::from(INTERRUPTED),
        Err(error) if is_closed_pipe(&error) => ExitCode::from(PIPE_CLOSED),
        Err(error) => {
            remark(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// One line of a result.
pub fn say(line: impl Display) -> io::Result<()> {
    writeln!(stdout(), "{}", plain(line))
}

/// One line that is no part of the result.
pub fn remark(line: impl Display) {
    let _ = writeln!(stderr(), "{}", plain(line));
}

fn plain(text: impl Display) -> String {
    text.to_string().replace(is_command, " ")
}

/// A terminal would obey it: a control character, or one that reorders the text around it.
fn is_command(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
