//! What every long-running program does first and last: logging, the runtime, signals, exit.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use rustls::NamedGroup;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Logging {
    /// Log as lines of text or of JSON
    #[arg(long, env = "LASTCALL_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,

    /// The least severe level to log: error, warn, info, debug or trace
    #[arg(long, env = "LASTCALL_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    pub log_level: Level,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Logging {
    fn start(self) {
        // The libraries log each failed call, which we report once, with its cause.
        let libraries =
            if self.log_level == Level::TRACE { LevelFilter::DEBUG } else { LevelFilter::OFF };
        let filter = Targets::new().with_default(libraries).with_target("lastcall", self.log_level);
        let lines = tracing_subscriber::fmt::layer().with_writer(|| OneLine).with_target(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines.with_filter(filter)).init();
    }
}

/// Standard error, where each record stays one line of text whatever its fields hold. The formatter
/// hands over a whole record in one write.
struct OneLine;

impl Write for OneLine {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(record.strip_suffix(b"\n").unwrap_or(record));
        io::stderr().write_all((super::text::escaped(&text) + "\n").as_bytes())?;
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Runs `program` on one thread. Its token is cancelled by SIGTERM or SIGINT, after which it is
/// expected to finish soon. An error is logged as one line, and is the exit status 1.
pub fn run(
    logging: Logging,
    program: impl AsyncFnOnce(CancellationToken) -> anyhow::Result<()>,
) -> ExitCode {
    logging.start();
    match block_on(program) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// As [`run`], for a program that keeps no log.
pub fn block_on<T>(
    program: impl AsyncFnOnce(CancellationToken) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    super::proxy::tidy_environment()?;
    choose_tls_provider();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async { program(stop_signal()?).await });
    // A hanging DNS look-up or read of standard input must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn stop_signal() -> anyhow::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signal = signal(kind).context("cannot listen for signals")?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

/// Must come before the first HTTP client is built, and may be repeated.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is kube's own default")]
pub fn choose_tls_provider() {
    let mut provider = rustls::crypto::ring::default_provider();
    // A server takes the first if it can. ring's own first, P-384, costs a fifth of the leader's CPU
    // time as a storm begins.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    let _ = provider.install_default();
}

#[cfg(test)]
mod tests {
    use rustls::crypto::CryptoProvider;

    use super::*;

    #[test]
    fn the_cheapest_key_exchange_comes_first_and_a_server_in_fips_mode_finds_another() {
        choose_tls_provider();
        let groups = &CryptoProvider::get_default().unwrap().kx_groups;
        let names: Vec<_> = groups.iter().map(|group| group.name()).collect();
        assert_eq!(names[0], NamedGroup::X25519);
        assert!(names.contains(&NamedGroup::secp256r1), "{names:?}");
    }
}
