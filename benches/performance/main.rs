//! `make bench`: the release binaries against a real API server, beside a plain client that makes
//! the same writes. docs/performance.md has the method.

#[path = "../../tests/e2e/harness/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use more of it")]
mod harness;

mod availability;
mod costs;
mod deletions;
mod drain;
mod fleet;
mod floor;
mod growth;
mod history;
mod latency;
mod plot;
mod programs;
mod replacing;
mod report;
mod requests;
mod soak;
mod storm;
mod tap;
mod usage;

use self::report::Report;

const PARTS: [&str; 9] = [
    "availability",
    "latency",
    "costs",
    "growth",
    "storm",
    "drain",
    "replacing",
    "history",
    "soak",
];
const PLOTTED: [&str; 4] = ["latency", "growth", "storm", "drain"];

/// Each argument is a part, such as `storm`, or a part at one size, such as `storm:500`.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut asked: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if asked.is_empty() {
        asked = PARTS.map(String::from).into();
    }
    programs::drop_from_page_cache();
    let mut report = Report::default();
    for (index, part) in asked.iter().enumerate() {
        let (part, size) = part.split_once(':').map_or((&**part, None), |it| (it.0, Some(it.1)));
        let size = size.map(|size| vec![size.parse().expect("a size is a number of nodes")]);
        let sizes = |usual: &[usize]| size.clone().unwrap_or(usual.into());
        match part {
            "availability" => availability::measure().await,
            "latency" => latency::measure(&mut report).await,
            "costs" => costs::measure().await,
            "growth" => growth::measure(&mut report, &sizes(&growth::SIZES)).await,
            "storm" => storm::measure(&mut report, &sizes(&storm::SIZES)).await,
            "drain" => drain::measure(&mut report, &sizes(&drain::SIZES)).await,
            "replacing" => replacing::measure().await,
            "history" => history::measure().await,
            "soak" => soak::run().await,
            _ => panic!("the parts are {PARTS:?}"),
        }
        // At once, so that a later part that fails does not take the plot with it.
        if PLOTTED.iter().all(|part| asked[..=index].iter().any(|it| it == part)) {
            let file = format!("{}/docs/performance.svg", harness::CHECKOUT);
            std::fs::write(file, plot::draw(&report.timings)).unwrap();
        }
    }
}
