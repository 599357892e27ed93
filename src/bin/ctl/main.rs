//! `lastcall`: the command-line tool.

mod demo;
mod lab;
mod mock;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use lastcall::process::{self, Logging};

/// Try and rehearse lastcall, the termination handler for spot nodes
#[derive(Parser)]
#[command(name = "lastcall", version)]
#[command(mut_arg("log_format", |arg| arg.global(true)))]
#[command(mut_arg("log_level", |arg| arg.global(true)))]
struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten, next_help_heading = "Logging")]
    logging: Logging,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a preemption in a throw-away cluster on this machine
    Demo(demo::Args),

    /// Play a cloud's metadata service, with notices and faults that you switch
    Mock(mock::Args),

    /// What lastcall's own tests stand on
    #[command(subcommand, hide = true)]
    Lab(lab::Command),
}

fn main() -> ExitCode {
    let Args { command, logging } = Args::parse();
    process::run(logging, async |stop| match command {
        Command::Demo(args) => demo::run(args, stop).await,
        Command::Mock(args) => mock::run(args, stop).await,
        Command::Lab(command) => command.run(stop).await,
    })
}
