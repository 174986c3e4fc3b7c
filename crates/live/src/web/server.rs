//! The accept loop. `axum::serve` offers neither timeouts nor eviction, so hyper is driven
//! directly.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use log::{info, warn};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use wattsplit_signal::{Error, Result};

use super::connections::ConnectionPool;
use super::router::build_router;
use crate::config::HttpConfig;
use crate::queue::Inbox;

const MAX_REQUEST_BYTES: usize = 32 << 10;
const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub struct WebServer {
    listener: TcpListener,
    allowed_hosts: Vec<String>,
}

impl WebServer {
    /// Needs no async runtime, so that an unavailable port is a start-up error.
    pub fn bind(config: HttpConfig) -> Result<Self> {
        let listener = open_listener(config.address).map_err(|cause| {
            Error::input(
                format!("cannot listen on {}: {cause}", config.address),
                "choose another port in [http]",
            )
        })?;
        Ok(Self {
            listener,
            allowed_hosts: config.allowed_hosts,
        })
    }

    pub async fn accept_connections(self, inbox: Inbox) {
        let listener = match tokio::net::TcpListener::from_std(self.listener) {
            Ok(listener) => listener,
            Err(cause) => return warn!("cannot start the HTTP server: {cause}"),
        };
        let router = build_router(self.allowed_hosts, inbox);
        let mut connections = ConnectionPool::default();
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            };
            let has_request = Arc::new(AtomicBool::new(false));
            let task = tokio::spawn(serve_connection(
                socket,
                router.clone(),
                has_request.clone(),
            ));
            connections.add_connection(task, has_request);
            // Lets the new task read the request, and an evicted task close the socket.
            tokio::task::yield_now().await;
        }
    }
}

fn open_listener(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    info!("the web UI is at http://{}/", listener.local_addr()?);
    Ok(listener)
}

/// Serves one request, and sets `has_request` once the headers have arrived.
async fn serve_connection(socket: TcpStream, router: Router, has_request: Arc<AtomicBool>) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        has_request.store(true, Ordering::Relaxed);
        router.call(request)
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(MAX_REQUEST_BYTES)
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_READ_TIMEOUT)
        .serve_connection(TokioIo::new(socket), service);
    // A client's disconnection or timeout is not an error of the service.
    let _ = timeout(CONNECTION_TIMEOUT, connection).await;
}
