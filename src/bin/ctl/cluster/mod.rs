//! The user's cluster, found as kubectl finds it. Every call is bounded.

mod watch;

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::builder::{OsStringValueParser, TypedValueParser};
use http::header::{CONTENT_TYPE, DATE};
use http::{Method, Request, StatusCode};
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use kube::api::{ListParams, ObjectList};
use lastcall::api::{self, ApiError};
use lastcall::fleet::node::Node;
use lastcall::fleet::object::{Kind, Object};
use lastcall::kubeconfig;
use lastcall::resources::stored::{RETIREMENT, Retirement};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::watch::next;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const PAGE_SIZE: u32 = 500;
/// A `Date` header is cut to the second, so a clock that is this near is better left alone.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

#[derive(clap::Args)]
pub struct Access {
    /// The kubeconfig to use [default: ~/.kube/config, or else the pod's service account]
    #[arg(long, env = "KUBECONFIG", global = true, value_name = "FILE")]
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from))]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, env = "LASTCALL_CONTEXT", global = true, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    /// The API server's address.
    pub server: String,
    /// How far its clock is ahead of ours.
    skew: Cell<SignedDuration>,
}

/// Which objects of a kind to read.
#[derive(Clone)]
pub struct Query {
    kind: &'static Kind,
    namespace: Option<String>,
    params: ListParams,
}

impl Access {
    /// Another cluster than the user's current one.
    pub fn through(kubeconfig: PathBuf) -> Self {
        Self { kubeconfig: Some(kubeconfig), context: None }
    }

    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        let given = self.kubeconfig.clone().filter(|paths| !paths.as_os_str().is_empty());
        let usual = || Some(std::env::home_dir()?.join(".kube/config")).filter(|it| it.exists());
        let paths = given.map(without_missing_files).or_else(usual);
        // The pod's own cluster is not the one that was asked for.
        if let (None, Some(context)) = (&paths, &self.context) {
            anyhow::bail!("there is no kubeconfig with a context {context}; pass --kubeconfig");
        }
        let config = kubeconfig::load(paths.as_deref(), self.context.clone()).await?;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        Ok(Cluster { client: kubeconfig::client(config)?, server, skew: Cell::default() })
    }
}

/// kubectl passes over the files of a list that do not exist. With none left, the error names them.
fn without_missing_files(paths: PathBuf) -> PathBuf {
    let present = std::env::join_paths(std::env::split_paths(&paths).filter(|it| it.exists()));
    present.ok().filter(|it| !it.is_empty()).map_or(paths, PathBuf::from)
}

impl Cluster {
    /// By the API server's clock, once it has answered. A deadline from a laptop that runs slow
    /// would cost pods their grace.
    pub fn now(&self) -> Timestamp {
        Timestamp::now().checked_add(self.skew.get()).unwrap_or_else(|_| Timestamp::now())
    }

    pub async fn get(&self, path: String) -> Result<Value, ApiError> {
        self.call(Method::GET, &path, None).await
    }

    /// A strategic merge patch.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Value, ApiError> {
        self.call(Method::PATCH, path, Some(patch)).await
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        self.call(Method::POST, path, Some(object)).await
    }

    pub async fn list<T: DeserializeOwned + Clone>(&self, query: &Query) -> anyhow::Result<Vec<T>> {
        let (mut all, mut params) = (Vec::new(), query.params.clone().limit(PAGE_SIZE));
        loop {
            let page = self.page(query, &params).await.map_err(|error| query.explain(error))?;
            all.extend(page.items);
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(all),
            }
        }
    }

    pub async fn nodes(&self, query: &Query) -> anyhow::Result<Vec<Node>> {
        let objects = self.list(query).await?;
        Ok(objects.into_iter().map(|object| Node::read(object, self.now())).collect())
    }

    async fn page<T: DeserializeOwned + Clone>(
        &self,
        query: &Query,
        params: &ListParams,
    ) -> Result<ObjectList<T>, ApiError> {
        let collection = kube::core::Request::new(query.kind.path(query.namespace.as_deref()));
        self.send(collection.list(params).map_err(unsent)?).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, ApiError> {
        let content_type = match method {
            Method::PATCH => "application/strategic-merge-patch+json",
            _ => "application/json",
        };
        let request =
            Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        self.send(request.body(body).map_err(unsent)?).await
    }

    async fn send<T: DeserializeOwned>(&self, request: Request<Vec<u8>>) -> Result<T, ApiError> {
        let response = api::send(&self.client, request, CALL_TIMEOUT).await?;
        let date = response.headers().get(DATE);
        if let Some(Ok(date)) = date.map(|date| DateTimeParser::new().parse_timestamp(date)) {
            let skew = date.duration_since(Timestamp::now());
            self.skew.set(if skew.abs() > CLOCK_TOLERANCE { skew } else { SignedDuration::ZERO });
        }
        api::json(&response)
    }
}

fn unsent(error: impl std::fmt::Display) -> ApiError {
    ApiError::Unanswered(error.to_string())
}

impl Query {
    pub fn all(kind: &'static Kind) -> Self {
        Self { kind, namespace: None, params: ListParams::default() }
    }

    pub fn within(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(str::to_owned), ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { params: self.params.labels(selector), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        self.fields(&format!("metadata.name={name}"))
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { params: self.params.fields(selector), ..self }
    }

    fn explain(&self, error: ApiError) -> anyhow::Error {
        let kind = self.kind;
        if error.is(StatusCode::NOT_FOUND) {
            return anyhow!("this cluster has no {kind}; install lastcall, or check --context");
        }
        anyhow::Error::new(error).context(format!("cannot list {kind}"))
    }
}

/// Whether the user lacks a right, rather than the cluster being in trouble.
pub fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|error| error.is(StatusCode::FORBIDDEN))
}

/// Reads a node's name, also as `kubectl get --output name` prints it. It goes into selectors.
pub fn node_name(text: &str) -> anyhow::Result<String> {
    let name = text.strip_prefix("node/").unwrap_or(text);
    let is_name = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    Some(name.to_owned())
        .filter(|name| (1..=253).contains(&name.len()) && name.bytes().all(is_name))
        .context("expected a node's name: lowercase letters, digits, '-' and '.'")
}

/// The Retirements among these that can be read.
pub fn retirements(objects: Vec<Object>) -> Vec<Retirement> {
    objects.into_iter().flat_map(|object| Retirement::read(&RETIREMENT, object)).collect()
}
