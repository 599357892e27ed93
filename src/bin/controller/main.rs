//! Deletes the Machine behind a node that has a notice, drains the node by its deadline, and
//! retires broken, old and unwanted machines through the same executor.
//!
//! `lastcall::fleet` and `state` mirror the API, `decide` makes a plan, and `io` carries the plan out.

mod decide;
mod io;
mod options;
#[cfg(test)]
mod simulation;
mod state;

use std::process::ExitCode;

use clap::Parser;
use lastcall::endpoints::{self, Endpoints};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::io::{Connection, Ended, Metrics, Webhook};
use crate::options::Options;

fn main() -> ExitCode {
    let options = Options::parse();
    lastcall::process::run(options.logging, async |stop| run(options, stop).await)
}

async fn run(options: Options, stop: CancellationToken) -> anyhow::Result<()> {
    let mut registry = endpoints::registry();
    let metrics = Metrics::new(&mut registry);
    let (webhook, deliveries) = Webhook::start(&options, &mut registry)?;
    let connect = || Connection::open(&options, metrics.clone(), webhook.clone());
    let mut connection = connect().await?;
    if options.clean_up {
        return stop
            .run_until_cancelled(io::clean_up(connection, &options))
            .await
            .unwrap_or(Ok(()));
    }

    let (report_readiness, readiness) = watch::channel(Err("starting".to_owned()));
    if let Some(address) = options.listen.0 {
        let readiness = Box::new(move || readiness.borrow().clone());
        tokio::spawn(
            Endpoints { metrics: registry, readiness }.serve(endpoints::bind(address).await?),
        );
    }
    while let Ended::Outdated(what) =
        io::control(connection, &options, &report_readiness, &stop).await?
    {
        tracing::info!("starting afresh, since {what} changed");
        connection = connect().await?;
    }
    drop(webhook);
    deliveries.flush().await;
    Ok(())
}
