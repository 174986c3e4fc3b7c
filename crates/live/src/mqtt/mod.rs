//! An MQTT client built on rumqttc's codec.
//!
//! rumqttc's event loop disconnects on an oversized message, so a retained one would cause an
//! endless reconnection loop. This client skips the message instead.

mod connection;
mod framer;

use std::io;
use std::time::Duration;

use connection::Connection;
use tokio::time::{sleep, timeout};

use crate::clock::Now;
use crate::config::BrokerConfig;
use crate::queue::{Inbox, NetworkEvent, OutboxReceiver};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(3);

/// Connects to `broker`, and reconnects after every error until the outbox is dropped.
pub async fn run_client(broker: BrokerConfig, inbox: Inbox, mut outbox_receiver: OutboxReceiver) {
    let mut retry_delay = Duration::ZERO;
    let mut pending_error = None;
    let mut last_reported_error = String::new();
    loop {
        let attempt = async {
            if let Some(cause) = pending_error.take() {
                inbox.send_event(NetworkEvent::Disconnected { cause }).await;
            }
            sleep(retry_delay).await;
            let connection = timeout(CONNECT_TIMEOUT, Connection::open(&broker)).await??;
            inbox.send_event(NetworkEvent::Connected).await;
            io::Result::Ok(connection)
        };
        let result = tokio::select! {
            result = attempt => result,
            () = outbox_receiver.discard_messages() => return,
        };
        let error = match result {
            Err(error) => error,
            Ok(connection) => {
                let connected_at = Now::read().instant;
                let Err(error) = connection
                    .transfer_packets(&inbox, &mut outbox_receiver)
                    .await
                else {
                    return;
                };
                last_reported_error.clear();
                // Two clients with the same id disconnect each other immediately, so a short-lived
                // connection does not reset the backoff.
                if Now::read().since(connected_at) > MAX_RETRY_DELAY {
                    retry_delay = Duration::ZERO;
                }
                error
            }
        };
        retry_delay = (retry_delay * 2).clamp(MIN_RETRY_DELAY, MAX_RETRY_DELAY);
        if error.to_string() != last_reported_error {
            last_reported_error = error.to_string();
            pending_error = Some(last_reported_error.clone());
        }
    }
}
