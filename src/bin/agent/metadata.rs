//! One bounded request to the metadata service.
//!
//! hyper's bare client knows neither proxies nor redirects, so a request goes nowhere else.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

/// An Azure event is some 400 bytes, and a placement group has at most 100 VMs.
const MOST_BODY_BYTES: usize = 256 * 1024;

/// None of these quotes a reply, which is not to be trusted with our log.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("no connection ({0}); check --metadata-url, and that the pod has hostNetwork")]
    Unreachable(String),
    #[error("no answer within {0:?}; a firewall may be dropping the requests")]
    Timeout(Duration),
    #[error("no answer to the token request; without hostNetwork, the hop limit must be 2")]
    TokenTimeout,
    #[error("no answer for Scheduled Events; Azure can take two minutes to switch them on")]
    EventsTimeout,
    #[error("the service answered {0}; {cause}", cause = likely_cause(*.0))]
    Status(StatusCode),
    #[error("the reply is over the limit of 256 KiB; something else may be answering")]
    TooLong,
    #[error("the reply is empty")]
    Empty,
    #[error("the reply is not {0}; something else may be answering, or --cloud is wrong")]
    Garbled(&'static str),
}

impl Fault {
    /// Whether the service is down, as opposed to misunderstood.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::Timeout(_) | Self::TokenTimeout | Self::EventsTimeout => {
                true
            }
            Self::Status(status) => status.is_server_error(),
            Self::TooLong | Self::Empty | Self::Garbled(_) => false,
        }
    }
}

fn likely_cause(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "redirects are not followed, so check --metadata-url",
        401 => "it refuses even a new token",
        403 => "it is switched off, or a metadata proxy is in the way",
        429 => "this machine's processes ask too often",
        410 | 500.. => "that usually passes",
        _ => "check --cloud, and that the pod has hostNetwork",
    }
}

#[derive(Clone)]
pub struct Metadata {
    client: Client<HttpConnector, String>,
    origin: Uri,
}

impl Metadata {
    pub fn new(origin: Uri) -> Self {
        Self { client: Client::builder(TokioExecutor::new()).build_http(), origin }
    }

    /// Any status but 200 is a fault.
    pub async fn ask(
        &self,
        method: Method,
        path: &str,
        headers: &[(&'static str, &str)],
        timeout: Duration,
    ) -> Result<Response<Bytes>, Fault> {
        let url = http::uri::Builder::from(self.origin.clone()).path_and_query(path).build();
        let request = Request::builder().method(method).uri(url.expect("our paths are valid"));
        let request = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, *value))
            .body(String::new())
            .expect("our headers are valid");
        tokio::time::timeout(timeout, self.exchange(request))
            .await
            .or(Err(Fault::Timeout(timeout)))?
    }

    async fn exchange(&self, request: Request<String>) -> Result<Response<Bytes>, Fault> {
        let response = self.client.request(request).await.map_err(|error| fault(&error))?;
        let (head, body) = response.into_parts();
        // An error's body is read too, or its connection could not be used again.
        let body = Limited::new(body, MOST_BODY_BYTES).collect().await;
        let body = body.map_err(|error| fault(&*error))?.to_bytes();
        match head.status {
            StatusCode::OK => Ok(Response::from_parts(head, body)),
            status => Err(Fault::Status(status)),
        }
    }
}

fn fault(error: &(dyn Error + 'static)) -> Fault {
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    if root.is::<LengthLimitError>() {
        Fault::TooLong
    } else {
        Fault::Unreachable(root.to_string())
    }
}

/// A body that is one word, fit to be sent back in a header.
pub fn word<'a>(body: &'a [u8], expected: &'static str) -> Result<&'a str, Fault> {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"<{\"".contains(&byte);
    let text = str::from_utf8(body.trim_ascii()).ok();
    text.filter(|text| !text.is_empty() && text.bytes().all(is_plain))
        .ok_or(Fault::Garbled(expected))
}

/// Untyped, so that an odd field which we do not need cannot void a notice.
pub fn json(body: &[u8]) -> Result<serde_json::Value, Fault> {
    if body.trim_ascii().is_empty() {
        return Err(Fault::Empty);
    }
    serde_json::from_slice(body).or(Err(Fault::Garbled("JSON")))
}
