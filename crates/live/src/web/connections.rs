//! Bounds the number of open HTTP connections without making a new client wait.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::task::JoinHandle;

const MAX_CONNECTIONS: usize = 64;

struct Connection {
    task: JoinHandle<()>,
    has_request: Arc<AtomicBool>,
}

/// The open connections, oldest first.
#[derive(Default)]
pub struct ConnectionPool(VecDeque<Connection>);

impl ConnectionPool {
    /// Adds the `task` that serves a connection and sets `has_request` once a request has arrived.
    /// At [`MAX_CONNECTIONS`], the oldest idle connection is closed, or the oldest if none is idle.
    pub fn add_connection(&mut self, task: JoinHandle<()>, has_request: Arc<AtomicBool>) {
        self.0.retain(|connection| !connection.task.is_finished());
        if self.0.len() >= MAX_CONNECTIONS {
            let idle_index = self
                .0
                .iter()
                .position(|connection| !connection.has_request.load(Ordering::Relaxed));
            if let Some(evicted) = self.0.remove(idle_index.unwrap_or(0)) {
                evicted.task.abort();
            }
        }
        self.0.push_back(Connection { task, has_request });
    }
}
