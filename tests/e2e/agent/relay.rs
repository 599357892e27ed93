//! A stretch of network between an agent and the API server, which a test can break.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// Open connections fall silent for good whenever this is set. New ones work.
    Up,
    Down,
}

/// Points `kubeconfig` at a new relay.
pub async fn interpose(kubeconfig: &Path) -> watch::Sender<Link> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config: Value = serde_json::from_slice(&fs::read(kubeconfig).unwrap()).unwrap();
    let server = &mut config["clusters"][0]["cluster"]["server"];
    let upstream = server.as_str().unwrap().trim_start_matches("https://").to_owned();
    *server = format!("https://{}", listener.local_addr().unwrap()).into();
    fs::write(kubeconfig, config.to_string()).unwrap();

    let (control, link) = watch::channel(Link::Up);
    tokio::spawn(async move {
        loop {
            let (client, _) = listener.accept().await.unwrap();
            tokio::spawn(carry(client, upstream.clone(), link.clone()));
        }
    });
    control
}

async fn carry(mut client: TcpStream, upstream: String, mut link: watch::Receiver<Link>) {
    if *link.borrow_and_update() == Link::Down {
        return;
    }
    let mut server = TcpStream::connect(upstream).await.unwrap();
    tokio::select! {
        biased;
        _ = link.changed() => std::future::pending().await,
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
    }
}
