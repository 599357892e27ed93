//! Accepts connections, and routes each request to the controls or to the cloud.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::Timestamp;
use lastcall::cloud::Cloud;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Mock, aws, azure, control, gcp};

const MOST_BODY_BYTES: usize = 256 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub type Body = UnsyncBoxBody<Bytes, Infallible>;

/// Ends the connection with a TCP reset.
#[derive(Debug, thiserror::Error)]
#[error("reset on purpose")]
pub struct Reset;

pub struct Request {
    pub client: IpAddr,
    pub head: Parts,
    pub body: Bytes,
    /// GCP: the value that a long poll met on arrival.
    pub first_etag: OnceLock<String>,
}

impl Request {
    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.head.uri.query()?.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }
}

pub async fn serve(mock: Mock, listener: TcpListener) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                drop(connections.spawn(converse(mock.clone(), stream, peer.ip())))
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
        match reply.extensions().get() {
            Some(&gcp::Hold(most))
                if timeout_at(arrival + most, actions.changed()).await.is_ok() => {}
            _ => return Ok(reply.map(whole)),
        }
    }
}

pub fn text(status: StatusCode, body: impl Into<String>) -> Response<String> {
    let mut reply = Response::new(body.into());
    *reply.status_mut() = status;
    with_type(reply, "text/plain")
}

pub fn json(status: StatusCode, body: &serde_json::Value) -> Response<String> {
    with_type(text(status, body.to_string()), "application/json")
}

pub fn with_type(mut reply: Response<String>, content_type: &'static str) -> Response<String> {
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub fn bare(status: StatusCode) -> Response<String> {
    text(status, status.canonical_reason().unwrap_or_default())
}

pub fn whole(body: String) -> Body {
    Full::from(body).boxed_unsync()
}
