//! The queue from the meter thread to the network thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::BytesMut;
use rumqttc::{Packet, Publish, QoS};
use tokio::sync::mpsc;

const CHUNK_BYTES: usize = 1 << 16;
const MAX_QUEUED_CHUNKS: usize = 64;

/// Encoded MQTT packets.
#[derive(Default)]
struct Chunk {
    bytes: BytesMut,
    /// The number of `PUBLISH` packets in `bytes`.
    message_count: u64,
}

/// The sending end. A full queue blocks the meter thread.
pub struct Outbox {
    pending_chunk: Chunk,
    sender: mpsc::Sender<Chunk>,
    unsent_count: Arc<AtomicU64>,
}

/// The receiving end of an [`Outbox`].
pub struct OutboxReceiver {
    receiver: mpsc::Receiver<Chunk>,
    unsent_count: Arc<AtomicU64>,
}

impl Outbox {
    pub fn new() -> (Self, OutboxReceiver) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_CHUNKS);
        let unsent_count = Arc::<AtomicU64>::default();
        let outbox = Self {
            pending_chunk: Chunk::default(),
            sender,
            unsent_count: unsent_count.clone(),
        };
        (
            outbox,
            OutboxReceiver {
                receiver,
                unsent_count,
            },
        )
    }

    pub fn publish(&mut self, topic: String, payload: impl Into<Vec<u8>>) {
        self.send_message(Publish::new(topic, QoS::AtMostOnce, payload));
    }

    /// An empty `payload` deletes the broker's retained message.
    pub fn publish_retained(&mut self, topic: String, payload: impl Into<Vec<u8>>) {
        self.send_message(Publish {
            retain: true,
            ..Publish::new(topic, QoS::AtMostOnce, payload)
        });
    }

    pub fn send_packet(&mut self, packet: &Packet) {
        let bytes = &mut self.pending_chunk.bytes;
        bytes.reserve(packet.size());
        packet
            .write(bytes, usize::MAX)
            .expect("outgoing packets are within MQTT's size limits");
        if bytes.len() >= CHUNK_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if !self.pending_chunk.bytes.is_empty() {
            // The network thread outlives the outbox.
            let _ = self
                .sender
                .blocking_send(std::mem::take(&mut self.pending_chunk));
        }
    }

    /// Returns the number of messages that were dropped while disconnected.
    pub fn unsent_count(&self) -> u64 {
        self.unsent_count.load(Ordering::Relaxed)
    }

    fn send_message(&mut self, message: Publish) {
        self.pending_chunk.message_count += 1;
        self.send_packet(&Packet::Publish(message));
    }
}

impl OutboxReceiver {
    /// Returns `None` once the outbox is dropped. Cancellation loses no data.
    pub async fn receive_bytes(&mut self) -> Option<BytesMut> {
        self.receiver.recv().await.map(|chunk| chunk.bytes)
    }

    /// Drops and counts all messages until the outbox is dropped.
    pub async fn discard_messages(&mut self) {
        while let Some(chunk) = self.receiver.recv().await {
            self.unsent_count
                .fetch_add(chunk.message_count, Ordering::Relaxed);
        }
    }
}
