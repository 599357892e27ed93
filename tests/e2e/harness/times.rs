//! Times as the API has them: in whole seconds.

use jiff::Timestamp;
use serde_json::Value;

use super::eventually;

/// So many seconds from now.
pub fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap()
}

pub fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap_or_else(|| panic!("{value} is no time")).parse().unwrap()
}

/// Waits until whatever is created next is younger than all that exists.
pub async fn next_second() {
    let now = in_seconds(0);
    eventually("the next second", async || in_seconds(0) > now).await;
}
