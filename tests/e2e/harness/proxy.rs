//! An unreliable way from the controller to the API server, on loopback.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{Api, Cluster};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// 429 with `Retry-After: 1`, in plain text as the API server sends it.
    Throttle,
    Delay(Duration),
    /// The request is lost.
    Drop,
    /// The request has its effect, and the answer is lost.
    LoseAnswer,
}

#[derive(Clone, Debug)]
pub struct Passage {
    /// As `METHOD /path`, or `GET /path?watch`.
    pub request: String,
    pub at: Instant,
    pub fault: Fault,
}

pub struct Proxy {
    pub kubeconfig: PathBuf,
    passages: Arc<Mutex<Vec<Passage>>>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Passes requests on with the controller's credentials, after asking `choose` about each.
    pub async fn start(
        cluster: &Cluster,
        choose: impl FnMut(&str) -> Fault + Send + 'static,
    ) -> Self {
        let client = Api::connect(&cluster.controller_kubeconfig().await).await.client;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let config = json!({
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
        });
        let (passages, choose) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(choose)));
        let log = passages.clone();
        let service = service_fn(move |incoming: Request<Incoming>| {
            let is_watch = incoming.uri().query().is_some_and(|it| it.contains("watch=true"));
            let suffix = if is_watch { "?watch" } else { "" };
            let request = format!("{} {}{suffix}", incoming.method(), incoming.uri().path());
            let fault = choose.lock().unwrap()(&request);
            log.lock().unwrap().push(Passage { request, at: Instant::now(), fault });
            pass_on(client.clone(), incoming, fault)
        });
        let server = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()),
                );
            }
        });
        let kubeconfig = cluster.write_file(&config.to_string());
        Self { kubeconfig, passages, _server: AbortOnDropHandle::new(server) }
    }

    pub fn passages(&self) -> Vec<Passage> {
        self.passages.lock().unwrap().clone()
    }
}

/// An error closes the connection without an answer.
async fn pass_on(
    client: kube::Client,
    request: Request<Incoming>,
    fault: Fault,
) -> anyhow::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(http::header::HOST);
    let request = Request::from_parts(head, Body::from(body.collect().await?.to_bytes()));
    match fault {
        Fault::Drop => anyhow::bail!("dropped"),
        Fault::Throttle => {
            let response = Response::builder().status(429).header("Retry-After", "1");
            return Ok(response.body(Body::from(b"Too many requests".to_vec()))?);
        }
        Fault::Delay(delay) => tokio::time::sleep(delay).await,
        Fault::None | Fault::LoseAnswer => {}
    }
    let response = client.send(request).await?;
    anyhow::ensure!(fault != Fault::LoseAnswer, "lost");
    Ok(response)
}
