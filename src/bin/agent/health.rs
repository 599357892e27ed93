//! Whether one of the agent's duties works: for `/readyz`, and for a log that does not repeat.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// Failures must go on this long to cost readiness.
const GRACE: Duration = Duration::from_secs(5);
/// A problem is logged again only after this long.
const REMINDER: Duration = Duration::from_secs(10 * 60);
const MOST_LOGGED: usize = 16;

pub struct Health {
    /// Completes "cannot …".
    duty: &'static str,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ready: bool,
    problem: Option<String>,
    failing_since: Option<Instant>,
    failures: u64,
    logged: Vec<(String, Instant)>,
    owes_all_clear: bool,
}

impl Health {
    pub fn new(duty: &'static str) -> Self {
        Self { duty, state: Mutex::default() }
    }

    pub fn succeeded(&self) {
        let mut state = self.state();
        if state.owes_all_clear {
            tracing::info!(failures = state.failures, "can {} again", self.duty);
        }
        *state =
            State { ready: true, logged: std::mem::take(&mut state.logged), ..State::default() };
    }

    pub fn failed(&self, problem: &str, now: Instant) {
        let mut state = self.state();
        state.failures += 1;
        state.problem = Some(problem.into());
        if state.is_news(problem, now) {
            tracing::warn!(failures = state.failures, "cannot {}: {problem}", self.duty);
            state.owes_all_clear = true;
        }
        if now - *state.failing_since.get_or_insert(now) >= GRACE && state.ready {
            tracing::error!("could not {} for {GRACE:?}", self.duty);
            (state.ready, state.owes_all_clear) = (false, true);
        }
    }

    /// For an oddity that is worth a line, and no more.
    pub fn remark(&self, oddity: &str, now: Instant) {
        if self.state().is_news(oddity, now) {
            tracing::warn!("{oddity}");
        }
    }

    fn complaint(&self) -> Option<String> {
        let state = self.state();
        let problem = state.problem.as_deref().unwrap_or("no answer yet");
        (!state.ready).then(|| format!("cannot {}: {problem}", self.duty))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }
}

impl State {
    fn is_news(&mut self, problem: &str, now: Instant) -> bool {
        let logged = &mut self.logged;
        logged.retain(|(_, when)| now - *when < REMINDER);
        let is_news = logged.len() < MOST_LOGGED && logged.iter().all(|(old, _)| old != problem);
        if is_news {
            logged.push((problem.into(), now));
        }
        is_news
    }
}

/// One line for each duty that fails.
pub fn readiness(duties: [&Health; 2]) -> Result<(), String> {
    let complaints: Vec<_> = duties.into_iter().filter_map(Health::complaint).collect();
    if complaints.is_empty() { Ok(()) } else { Err(complaints.join("\n")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readiness_takes_one_success_and_is_lost_only_to_lasting_failure() {
        let (health, start) = (Health::new("see"), Instant::now());
        assert_eq!(health.complaint().unwrap(), "cannot see: no answer yet");
        for minute in 0..3 {
            health.succeeded();
            health.failed("fog", start + Duration::from_secs(60 * minute));
            assert_eq!(health.complaint(), None);
        }
        health.failed("night", start + Duration::from_secs(120) + GRACE);
        assert_eq!(health.complaint().unwrap(), "cannot see: night");
    }
}
