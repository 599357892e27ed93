//! A relay between the agent and the mock, which notes when the reply with the notice passes.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::harness::Mock;

pub struct Tap {
    pub url: String,
    replied_at: Arc<OnceLock<Instant>>,
    _server: AbortOnDropHandle<()>,
}

impl Tap {
    pub async fn start(mock: &Mock) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (mock, replied_at) = (mock.url.replace("http://", ""), Arc::new(OnceLock::new()));
        let noted = replied_at.clone();
        let server = tokio::spawn(async move {
            while let Ok((agent, _)) = listener.accept().await {
                tokio::spawn(relay(agent, TcpStream::connect(&mock).await.unwrap(), noted.clone()));
            }
        });
        Self { url, replied_at, _server: AbortOnDropHandle::new(server) }
    }

    pub fn replied_at(&self) -> Instant {
        *self.replied_at.get().expect("the notice has passed")
    }
}

async fn relay(mut agent: TcpStream, mut mock: TcpStream, replied_at: Arc<OnceLock<Instant>>) {
    let ((mut from_agent, mut to_agent), (mut from_mock, mut to_mock)) =
        (agent.split(), mock.split());
    let replies = async {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = from_mock.read(&mut buffer).await {
            let reply = String::from_utf8_lossy(&buffer[..length]);
            if [r#""terminate""#, r#""Preempt""#, "TRUE"].iter().any(|word| reply.contains(word)) {
                replied_at.get_or_init(Instant::now);
            }
            let _ = to_agent.write_all(&buffer[..length]).await;
        }
    };
    tokio::select! {
        _ = copy(&mut from_agent, &mut to_mock) => {}
        () = replies => {}
    }
}
