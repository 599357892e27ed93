//! `lastcall mock`, running on loopback.

use http::Method;
use lastcall::cloud::Cloud;
use serde_json::{Value, json};

use super::{LASTCALL, Process, eventually, http_client};

pub struct Mock {
    pub url: String,
    client: reqwest::Client,
    _process: Process,
}

impl Mock {
    pub async fn start(cloud: Cloud) -> Self {
        Self::start_with(cloud, &["--listen=127.0.0.1:0"]).await
    }

    pub async fn start_with(cloud: Cloud, args: &[&str]) -> Self {
        let mut command = Process::command(LASTCALL);
        let process = Process::start(command.args(["mock", "--cloud", cloud.name()]).args(args));
        let serving = process.logged("serving instance metadata").await;
        let address = serving["address"].as_str().unwrap().replace("0.0.0.0:", "127.0.0.1:");
        Self { url: format!("http://{address}"), client: http_client(), _process: process }
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    /// `json!({})` is the cloud's ordinary spot termination.
    pub async fn raise(&self, notice: Value) {
        self.control(Method::PUT, "notice", notice).await;
    }

    pub async fn fail(&self, fault: Value) {
        self.control(Method::PUT, "fault", fault).await;
    }

    /// `what` is `notice`, `notice/EVENT`, `fault` or `tokens`.
    pub async fn clear(&self, what: &str) {
        self.control(Method::DELETE, what, json!({})).await;
    }

    async fn control(&self, method: Method, route: &str, body: Value) {
        let reply =
            self.request(method, &format!("/mock/{route}")).json(&body).send().await.unwrap();
        assert!(reply.status().is_success(), "{}", reply.text().await.unwrap());
    }

    /// How many requests have had `text` in their `METHOD /path`.
    pub async fn requests(&self, text: &str) -> u64 {
        let reply = self.request(Method::GET, "/mock/requests").send().await.unwrap();
        let counts: std::collections::BTreeMap<String, u64> = reply.json().await.unwrap();
        counts.iter().filter(|(request, _)| request.contains(text)).map(|(_, count)| count).sum()
    }

    /// Waits for `more` further such requests.
    pub async fn asked(&self, text: &str, more: u64) {
        let wanted = self.requests(text).await + more;
        eventually(&format!("requests for {text}"), async || self.requests(text).await >= wanted)
            .await;
    }
}
