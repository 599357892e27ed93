//! Accepts connections, and routes each request to the controls or to the cloud.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use http::{Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::Timestamp;
use lastcall::cloud::Cloud;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::exchange::{Body, Request, Reset, text, whole};
use super::{Mock, aws, azure, control, gcp};

const MOST_BODY_BYTES: usize = 256 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(mock: Mock, listener: TcpListener) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                connections.spawn(converse(mock.clone(), stream, peer.ip()));
            }
            // Out of file descriptors, most likely: retrying at once would spin.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn converse(mock: Mock, mut stream: TcpStream, client: IpAddr) {
    let service = service_fn(|request| route(&mock, client, request));
    let outcome = http1::Builder::new()
        .timer(TokioTimer::new())
        .max_buf_size(16 * 1024)
        .serve_connection(TokioIo::new(&mut stream), service)
        .await;
    // hyper reports our `Reset` as a user error. Closing without a linger sends the TCP reset.
    if outcome.is_err_and(|error| error.is_user()) {
        let _ = stream.set_zero_linger();
    }
}

async fn route(
    mock: &Mock,
    client: IpAddr,
    request: http::Request<Incoming>,
) -> Result<Response<Body>, Reset> {
    let (head, body) = request.into_parts();
    let Ok(Ok(body)) = timeout(BODY_TIMEOUT, Limited::new(body, MOST_BODY_BYTES).collect()).await
    else {
        let limits = format!("send at most {MOST_BODY_BYTES} bytes, within {BODY_TIMEOUT:?}\n");
        return Ok(text(StatusCode::PAYLOAD_TOO_LARGE, limits).map(whole));
    };
    let request = Request { client, head, body: body.to_bytes(), first_etag: OnceLock::new() };
    if request.path().starts_with("/mock/") {
        return Ok(control::answer(mock, &request).map(whole));
    }
    mock.quietly(|state| state.count(format!("{} {}", request.head.method, request.path())));
    play_cloud(mock, &request).await
}

/// A long poll is answered afresh after each action, so that a fault strikes it too.
async fn play_cloud(mock: &Mock, request: &Request) -> Result<Response<Body>, Reset> {
    let (mut actions, arrival) = (mock.state.subscribe(), Instant::now());
    loop {
        let (fault, reply) = mock.quietly(|state| {
            let reply = match mock.rules.cloud {
                Cloud::Aws => aws::answer(state, request, Timestamp::now()),
                Cloud::Azure => azure::answer(state, request),
                Cloud::Gcp => gcp::answer(state, request),
            };
            (state.strike(request.client, &request.head.uri.to_string()), reply)
        });
        if let Some(fault) = fault {
            return fault.spoil(reply).await;
        }
        if let Some(&gcp::Hold(patience)) = reply.extensions().get()
            && timeout_at(arrival + patience, actions.changed()).await.is_ok()
        {
            continue;
        }
        return Ok(reply.map(whole));
    }
}
