//! A tenth of the fleet is marked at once. The time runs until the last Machine's deletion.

use crate::deletions;
use crate::fleet::{AT_ONCE, Fleet, all_are_done, each, give_notices, remove_records};
use crate::floor::Floor;
use crate::harness::{Cluster, Spot};
use crate::programs::{Controllers, builds};
use crate::report::{Report, rounds};

pub const SIZES: [usize; 2] = [500, 5000];

pub async fn measure(report: &mut Report, sizes: &[usize]) {
    for size in sizes {
        let count = size / 10;
        let fleet = Fleet::of(size - count).await;
        let (cluster, _churn) = (&fleet.cluster, fleet.churn());
        let (mut floor, mut all) = (
            Vec::new(),
            builds().into_iter().map(|it| (it, Vec::new(), 0.0f64)).collect::<Vec<_>>(),
        );
        // They take turns, so that a drift weighs on all alike. A short round varies by half.
        for _ in rounds(if count < 100 { 21 } else { 5 }) {
            let spots = fleet.add_nodes("marked", 0..count).await;
            let client = Floor::connect(cluster, AT_ONCE).await;
            let writes = client.preempt(cluster, &spots);
            floor.push(deletions::time(cluster, &spots[0].machine, count, writes).await);
            clear_away(cluster, &spots).await;

            for (build, times, peak) in &mut all {
                let spots = fleet.add_nodes("marked", 0..count).await;
                let controllers = Controllers::start(build, cluster, &[]).await;
                fleet.is_governed().await;
                let marks = give_notices(cluster, &spots);
                times.push(deletions::time(cluster, &spots[0].machine, count, marks).await);
                all_are_done(cluster, count).await;
                *peak = peak.max(controllers.peak_memory());
                controllers.stop().await;
                clear_away(cluster, &spots).await;
            }
        }
        for (build, times, peak) in all {
            report.add(
                format!("{count} of {size} nodes deleted{}", build.suffix),
                times,
                floor.clone(),
            );
            println!("  with {peak:.1} MiB at the peak");
        }
    }
}

async fn clear_away(cluster: &Cluster, spots: &[Spot]) {
    each(spots, async |spot| cluster.finish_deleting(spot).await).await;
    remove_records(cluster).await;
}
