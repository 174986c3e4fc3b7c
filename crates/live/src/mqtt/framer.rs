//! Splits a byte stream into MQTT packets, in bounded memory.

use std::io;

use bytes::{Buf, BytesMut};
use rumqttc::mqttbytes;
use wattsplit_signal::Time;

use crate::queue::NetworkEvent;

/// Larger than any topic, so the buffered start of an oversized packet always contains the topic.
pub const MAX_PACKET_BYTES: usize = 128 << 10;
/// The limit on bytes appended to [`Framer::buffer`] between calls of [`Framer::next_event`].
pub const MAX_READ_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Framer {
    pub buffer: BytesMut,
    /// The remainder of an oversized packet.
    bytes_to_skip: usize,
}

impl Framer {
    /// Consumes all complete packets, or the start of an oversized one. Returns `None` if the
    /// buffer needs more bytes.
    pub fn next_event(&mut self, arrival_time: Time) -> io::Result<Option<NetworkEvent>> {
        let skipped_bytes = self.bytes_to_skip.min(self.buffer.len());
        self.buffer.advance(skipped_bytes);
        self.bytes_to_skip -= skipped_bytes;

        let mut complete_bytes = 0;
        let oversized_length = loop {
            match mqttbytes::check(self.buffer[complete_bytes..].iter(), MAX_PACKET_BYTES) {
                Ok(header) => complete_bytes += header.frame_length(),
                Err(mqttbytes::Error::InsufficientBytes(_)) => break None,
                Err(mqttbytes::Error::PayloadSizeLimitExceeded(length)) => break Some(length),
                Err(cause) => return Err(io::Error::other(cause)),
            }
        };
        if complete_bytes > 0 {
            // Copying keeps a queued packet from retaining the buffer's whole allocation.
            let bytes = BytesMut::from(&self.buffer[..complete_bytes]);
            self.buffer.advance(complete_bytes);
            return Ok(Some(NetworkEvent::Packets {
                bytes,
                arrival_time,
            }));
        }

        let Some(body_length) = oversized_length.filter(|_| self.buffer.len() >= MAX_PACKET_BYTES)
        else {
            return Ok(None);
        };
        // The fixed header is one type byte and a variable-length integer.
        let header_length = 2 + self.buffer[1..]
            .iter()
            .take_while(|byte| **byte >= 0x80)
            .count();
        let mut body = &self.buffer[header_length..];
        let topic_length = usize::from(body.get_u16());
        self.bytes_to_skip = header_length + body_length;
        let topic = String::from_utf8_lossy(&body[..topic_length]).into_owned();
        Ok(Some(NetworkEvent::OversizedMessage { topic }))
    }
}

#[cfg(test)]
mod tests {
    use rumqttc::{Publish, QoS};

    use super::*;

    fn encode_message(topic: &str, payload_bytes: usize) -> BytesMut {
        let mut bytes = BytesMut::new();
        Publish::new(topic, QoS::AtMostOnce, vec![0xff; payload_bytes])
            .write(&mut bytes)
            .unwrap();
        bytes
    }

    #[test]
    fn oversized_packets_are_skipped_in_bounded_memory_for_any_read_size() {
        let small = encode_message("a", 9);
        let large = encode_message("b", MAX_PACKET_BYTES);
        let huge = encode_message("c", 3 << 20);
        let stream = [&small[..], &large, &small, &huge, &large, &small].concat();
        let mut rng = fastrand::Rng::with_seed(1);
        for max_read_bytes in [100, 5_000, MAX_READ_BYTES] {
            let mut framer = Framer::default();
            let mut remaining = &stream[..];
            let mut topics = String::new();
            while !remaining.is_empty() {
                let read_bytes = rng.usize(1..=max_read_bytes).min(remaining.len());
                framer
                    .buffer
                    .extend_from_slice(remaining.split_off(..read_bytes).unwrap());
                assert!(framer.buffer.len() <= MAX_PACKET_BYTES + MAX_READ_BYTES);
                while let Some(event) = framer.next_event(0).unwrap() {
                    match event {
                        NetworkEvent::Packets { bytes, .. } if bytes == small => topics.push('a'),
                        NetworkEvent::OversizedMessage { topic } => topics += &topic,
                        _ => panic!("a packet was split at the wrong offset"),
                    }
                }
            }
            assert_eq!(topics, "abacba");
        }
    }
}
