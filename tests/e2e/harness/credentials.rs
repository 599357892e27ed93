//! Kubeconfigs for users other than the administrator.

use std::fs;
use std::path::PathBuf;

use http::Method;
use serde_json::{Value, json};

use super::Cluster;
use super::pki::Authority;

impl Cluster {
    /// A new client certificate followed by its key, as PEM.
    pub fn certificate(&self, user: &str, group: &str) -> String {
        Authority::open(self.folder()).unwrap().issue(user, group, &[]).unwrap()
    }

    /// The credentials of the kubelet of `node`.
    pub fn kubelet_kubeconfig(&self, node: &str) -> PathBuf {
        let pem =
            self.write_file(&self.certificate(&format!("system:node:{node}"), "system:nodes"));
        self.kubeconfig_for(json!({"client-certificate": pem, "client-key": pem}))
    }

    /// The credentials of a service account, bound to no pod.
    pub async fn service_account_kubeconfig(&self, namespace: &str, account: &str) -> PathBuf {
        self.kubeconfig_for(json!({"token": self.token(namespace, account, json!({})).await}))
    }

    /// The credentials that a kubelet would mount into `pod`.
    pub async fn pod_kubeconfig(&self, pod: &Value) -> PathBuf {
        self.kubeconfig_for(json!({"token": self.pod_token(pod).await}))
    }

    /// A new token bound to `pod`, as the API server returned it. It names the pod's node.
    pub async fn pod_token(&self, pod: &Value) -> String {
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let account = pod["spec"]["serviceAccountName"].as_str().unwrap();
        let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]});
        self.token(namespace, account, json!({"boundObjectRef": bound})).await
    }

    async fn token(&self, namespace: &str, account: &str, spec: Value) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let reply = self.try_call(Method::POST, &path, &json!({"spec": spec})).await.unwrap();
        reply["status"]["token"].as_str().unwrap().to_owned()
    }

    /// A new kubeconfig, as JSON, whose `user` entry is the given one.
    pub fn kubeconfig_for(&self, user: Value) -> PathBuf {
        let mut config: Value =
            serde_json::from_slice(&fs::read(self.kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"] = user;
        self.write_file(&config.to_string())
    }

    /// A new file that lasts as long as the cluster.
    pub fn write_file(&self, text: &str) -> PathBuf {
        let (_, path) = tempfile::NamedTempFile::new_in(self.folder()).unwrap().keep().unwrap();
        fs::write(&path, text).unwrap();
        path
    }
}
