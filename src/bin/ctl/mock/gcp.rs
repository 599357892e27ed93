//! Compute Engine's metadata server and its long polls.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use http::header::ETAG;
use http::{HeaderValue, Method, Response, StatusCode};
use serde_json::json;

use super::exchange::{Request, bare, text, with_type};
use super::notice::Event;
use super::state::State;

const FLAVOR: &str = "metadata-flavor";

/// Marks a reply that the client has seen already, and would wait this long to see changed.
#[derive(Clone)]
pub struct Hold(pub Duration);

pub fn answer(state: &State, request: &Request) -> Response<String> {
    let mut reply = read(state, request).unwrap_or_else(bare);
    reply.headers_mut().insert(FLAVOR, HeaderValue::from_static("Google"));
    reply
}

fn read(state: &State, request: &Request) -> Result<Response<String>, StatusCode> {
    if request.header(FLAVOR) != Some("Google") || request.header("x-forwarded-for").is_some() {
        return Err(StatusCode::FORBIDDEN);
    }
    if request.head.method != Method::GET {
        return Err(StatusCode::METHOD_NOT_ALLOWED);
    }
    let patience = request.query("timeout_sec").map_or(Ok(u32::MAX), |seconds| seconds.parse());
    let patience = Duration::from_secs(patience.or(Err(StatusCode::BAD_REQUEST))?.into());
    let value = value(state, request).ok_or(StatusCode::NOT_FOUND)?;
    let etag = format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&value));

    let mut reply = with_type(text(StatusCode::OK, value), "application/text");
    // Without `last_etag`, a client waits for a change from the value that it first met.
    let seen = request.query("last_etag");
    let seen = seen.as_ref().unwrap_or_else(|| request.first_etag.get_or_init(|| etag.clone()));
    if request.query("wait_for_change").as_deref() == Some("true") && *seen == etag {
        reply.extensions_mut().insert(Hold(patience));
    }
    reply.headers_mut().insert(ETAG, etag.try_into().expect("hex digits make a header"));
    Ok(reply)
}

fn value(state: &State, request: &Request) -> Option<String> {
    let find = |event| state.notices(request.client).find(|notice| notice.event == event);
    let stands = |event| find(event).is_some();
    let word = match request.path().strip_prefix("/computeMetadata/v1/instance/")? {
        "preempted" if stands(Event::Preempted) => "TRUE",
        "preempted" => "FALSE",
        "maintenance-event" if stands(Event::HostMaintenance) => "TERMINATE_ON_HOST_MAINTENANCE",
        "maintenance-event" if stands(Event::Migrate) => "MIGRATE_ON_HOST_MAINTENANCE",
        "maintenance-event" => "NONE",
        "upcoming-maintenance" => {
            let start = find(Event::Maintenance)?.deadline;
            let end = start.checked_add(Duration::from_secs(4 * 60 * 60)).unwrap_or(start);
            let window = json!({
                "maintenanceStatus": "PENDING",
                "windowStartTime": format!("{start:.0}"),
                "windowEndTime": format!("{end:.0}"),
            });
            return Some(window.to_string());
        }
        "name" => "mock-vm",
        "scheduling/preemptible" => "TRUE",
        _ => return None,
    };
    Some(word.into())
}
