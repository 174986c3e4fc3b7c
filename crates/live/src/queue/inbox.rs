//! The queue from the network thread to the meter thread.

use std::sync::{Arc, mpsc};

use bytes::BytesMut;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use wattsplit_signal::Time;

/// The approximate memory use of a queued event, excluding the payload.
const EVENT_OVERHEAD_BYTES: usize = 160;

pub enum NetworkEvent {
    Connected,
    Disconnected {
        cause: String,
    },
    /// Complete MQTT packets. The wire encoding is kept because that is the most compact form.
    Packets {
        bytes: BytesMut,
        arrival_time: Time,
    },
    /// A message was skipped without being parsed.
    OversizedMessage {
        topic: String,
    },
    StatusRequest {
        request: StatusRequest,
        response_sender: oneshot::Sender<StatusResponse>,
    },
}

/// A request handled on the meter thread. A response doubles as that thread's liveness check.
pub enum StatusRequest {
    /// The status of the meters whose id contains `id_filter`.
    Status {
        id_filter: String,
    },
    Health,
    Metrics,
}

pub enum StatusResponse {
    /// A JSON document.
    Status(String),
    /// The service is healthy if `problems` is empty.
    Health { problems: Vec<String> },
    /// Prometheus' text format.
    Metrics(String),
}

pub struct QueuedEvent {
    pub event: NetworkEvent,
    /// Dropping the permit releases the event's capacity in the queue.
    pub queue_permit: OwnedSemaphorePermit,
}

/// The sending end of a queue that is bounded in bytes. A full queue suspends reading from the
/// broker.
#[derive(Clone)]
pub struct Inbox {
    sender: mpsc::Sender<QueuedEvent>,
    free_bytes: Arc<Semaphore>,
    capacity_bytes: usize,
}

impl Inbox {
    pub fn new(capacity_bytes: usize) -> (Self, mpsc::Receiver<QueuedEvent>) {
        let (sender, receiver) = mpsc::channel();
        let free_bytes = Arc::new(Semaphore::new(capacity_bytes));
        (
            Self {
                sender,
                free_bytes,
                capacity_bytes,
            },
            receiver,
        )
    }

    pub async fn send_event(&self, event: NetworkEvent) {
        let payload_bytes = match &event {
            NetworkEvent::Packets { bytes, .. } => bytes.len(),
            NetworkEvent::OversizedMessage { topic } => topic.len(),
            _ => 0,
        };
        let permit_count = (payload_bytes + EVENT_OVERHEAD_BYTES) as u32;
        if let Ok(queue_permit) = self
            .free_bytes
            .clone()
            .acquire_many_owned(permit_count)
            .await
        {
            // The receiver is dropped during shutdown.
            let _ = self.sender.send(QueuedEvent {
                event,
                queue_permit,
            });
        }
    }

    pub fn queued_bytes(&self) -> usize {
        self.capacity_bytes - self.free_bytes.available_permits()
    }
}
