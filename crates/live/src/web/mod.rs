//! The read-only HTTP server: the web UI, `/status.json`, `/healthz` and `/metrics`.

mod connections;
mod router;
mod server;

pub use server::WebServer;
