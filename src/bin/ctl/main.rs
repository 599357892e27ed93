//! `lastcall`: the command-line tool.

mod cluster;
mod demo;
mod lab;
mod mock;
mod retire;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use lastcall::process::{self, Logging};

use crate::cluster::Access;

/// Try, check and rehearse lastcall, the termination handler for spot nodes
#[derive(Parser)]
#[command(name = "lastcall", version)]
struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten, next_help_heading = "Cluster")]
    access: Access,
}

#[derive(Subcommand)]
enum Command {
    /// Drain nodes and delete their Machines, within the controller's budgets
    Retire(retire::Args),

    /// Watch a preemption in a throw-away cluster on this machine
    Demo(Logged<demo::Args>),

    /// Play a cloud's metadata service, with notices and faults that you switch
    Mock(Logged<mock::Args>),

    /// What lastcall's own tests stand on
    #[command(hide = true)]
    Lab {
        #[command(subcommand)]
        command: lab::Command,

        #[command(flatten)]
        logging: Logging,
    },
}

/// A command that runs servers, and so keeps a log. The others print for people.
#[derive(clap::Args)]
struct Logged<T: clap::Args> {
    #[command(flatten)]
    args: T,

    #[command(flatten, next_help_heading = "Logging")]
    logging: Logging,
}

fn main() -> ExitCode {
    let Args { command, access } = Args::parse();
    match command {
        Command::Retire(args) => terminal::run(retire::run(args, access)),
        Command::Demo(Logged { args, logging }) => {
            process::run(logging, async |stop| demo::run(args, stop).await)
        }
        Command::Mock(Logged { args, logging }) => {
            process::run(logging, async |stop| mock::run(args, stop).await)
        }
        Command::Lab { command, logging } => {
            process::run(logging, async |stop| command.run(stop).await)
        }
    }
}
