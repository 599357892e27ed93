//! Every command's flags, from its help.

use std::path::Path;
use std::process::Command;

use super::{code, one_line, table};
use crate::harness::LASTCALL;

type Row = [String; 4];

pub fn section() -> String {
    let programs =
        [env!("CARGO_BIN_EXE_lastcall-agent"), env!("CARGO_BIN_EXE_lastcall-controller"), LASTCALL];
    let commands = programs.map(|program| command(program, &[], &[])).concat();
    format!("\n## Flags\n\nA flag wins over its variable.\n{commands}")
}

/// One command and those below it, without the flags that it has `inherited`.
fn command(program: &str, words: &[&str], inherited: &[Row]) -> String {
    // Wide enough that no line is wrapped.
    let output =
        Command::new(program).env_clear().env("COLUMNS", "9999").args(words).arg("-h").output();
    let help = String::from_utf8(output.unwrap().stdout).unwrap();

    let (mut rows, mut subcommands) = (Vec::new(), Vec::new());
    for (heading, entries) in help.split("\n\n").filter_map(|part| part.split_once(":\n")) {
        for entry in entries.lines().map(str::trim) {
            let (name, text) = entry.split_once("  ").unwrap_or((entry, ""));
            match (heading, name) {
                (_, "help" | "-h, --help" | "-V, --version") => {}
                ("Commands", _) => subcommands.push(name),
                _ if name.starts_with(['-', '<', '[']) => rows.push(row(name, text)),
                _ => {}
            }
        }
    }

    let name = Path::new(program).file_name().unwrap().to_str().unwrap();
    let title = [&[name], words].concat().join(" ");
    let mut text = format!("\n### {title}\n\n{}.\n", help.lines().next().unwrap());
    let own: Vec<_> = rows.iter().filter(|row| !inherited.contains(row)).cloned().collect();
    if !own.is_empty() {
        text += &table(["Flag", "Variable", "Default", "Meaning"], &own);
    }
    for subcommand in subcommands {
        text += &command(program, &[words, &[subcommand]].concat(), &rows);
    }
    text
}

fn row(flag: &str, text: &str) -> Row {
    let mut text = one_line(text);
    let mut take = |label: &str| {
        let (before, rest) = text.split_once(&format!(" [{label}: "))?;
        let (value, after) = rest.split_once(']')?;
        let value = value.trim_end_matches('=').to_owned();
        text = format!("{before}{after}");
        Some(value)
    };
    let variable = take("env").unwrap_or_default();
    let default = take("default").unwrap_or_default();
    let choices = take("possible values").map(|all| format!(" (`{}`)", all.replace(", ", "`, `")));
    let default = if default.contains(' ') { default } else { code(&default) };
    [code(flag), code(&variable), default, text + &choices.unwrap_or_default()]
}
