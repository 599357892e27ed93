//! Waiting for a condition rather than for a time.

use std::time::Duration;

/// Only a failing test waits this long, so it can be generous to a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);
const INTERVAL: Duration = Duration::from_millis(50);

tokio::task_local! {
    static LONGER_PATIENCE: Duration;
}

/// What a check returns: a `bool`, or an `Option` of the thing that it waits for.
pub trait Outcome {
    type Found;
    fn found(self) -> Option<Self::Found>;
}

impl Outcome for bool {
    type Found = ();
    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Found = T;
    fn found(self) -> Self {
        self
    }
}

pub async fn eventually<O: Outcome>(what: &str, mut check: impl AsyncFnMut() -> O) -> O::Found {
    let poll = async {
        loop {
            if let Some(found) = check().await.found() {
                return found;
            }
            tokio::time::sleep(INTERVAL).await;
        }
    };
    let patience = LONGER_PATIENCE.try_get().unwrap_or(PATIENCE);
    let outcome = tokio::time::timeout(patience, poll).await;
    outcome.unwrap_or_else(|_| panic!("waited {patience:?} in vain for: {what}"))
}

/// For `steps` whose every wait is slow by design.
pub async fn patiently<T>(steps: impl Future<Output = T>) -> T {
    LONGER_PATIENCE.scope(PATIENCE * 5, steps).await
}
