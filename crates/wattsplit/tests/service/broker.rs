//! A mock MQTT 3.1.1 broker on a loopback port, with QoS 0, retained messages and last wills.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;

use bytes::BytesMut;
use rumqttc::{
    ConnAck, ConnectReturnCode, LastWill, Packet, Publish, QoS, SubAck, SubscribeReasonCode,
    mqttbytes,
};

struct Client {
    socket: TcpStream,
    /// Feeds the client's writer thread, so that a client that does not read blocks no other.
    sender: Sender<Packet>,
    filters: Vec<String>,
    last_will: Option<LastWill>,
}

#[derive(Default)]
struct BrokerState {
    clients: BTreeMap<SocketAddr, Client>,
    retained: BTreeMap<String, String>,
    /// Every payload published so far, by topic.
    messages: BTreeMap<String, Vec<String>>,
    is_refusing: bool,
}

impl BrokerState {
    fn route_message(&mut self, topic: &str, payload: &[u8], retain: bool) {
        let text = String::from_utf8_lossy(payload).into_owned();
        if retain && text.is_empty() {
            self.retained.remove(topic);
        } else if retain {
            self.retained.insert(topic.to_owned(), text.clone());
        }
        self.messages
            .entry(topic.to_owned())
            .or_default()
            .push(text);
        for client in self.clients.values() {
            if client
                .filters
                .iter()
                .any(|filter| rumqttc::matches(topic, filter))
            {
                let _ = client.sender.send(Packet::Publish(Publish::new(
                    topic,
                    QoS::AtMostOnce,
                    payload,
                )));
            }
        }
    }

    fn add_subscription(&mut self, address: SocketAddr, filter: String) {
        let client = self.clients.get_mut(&address).unwrap();
        for (topic, payload) in self
            .retained
            .iter()
            .filter(|(topic, _)| rumqttc::matches(topic, &filter))
        {
            let message = Publish {
                retain: true,
                ..Publish::new(topic, QoS::AtMostOnce, payload.as_str())
            };
            let _ = client.sender.send(Packet::Publish(message));
        }
        client.filters.push(filter);
    }
}

/// A handle to the broker. Clones share one broker.
#[derive(Clone)]
pub struct MockBroker {
    pub address: SocketAddr,
    state: Arc<Mutex<BrokerState>>,
}

impl MockBroker {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let broker = Self {
            address: listener.local_addr().unwrap(),
            state: Arc::default(),
        };
        let state = Arc::downgrade(&broker.state);
        thread::spawn(move || accept_clients(&listener, &state));
        broker
    }

    pub fn publish(&self, topic: &str, payload: impl ToString) {
        self.lock_state()
            .route_message(topic, payload.to_string().as_bytes(), false);
    }

    /// An empty `payload` deletes the topic's retained message.
    pub fn publish_retained(&self, topic: &str, payload: impl ToString) {
        self.lock_state()
            .route_message(topic, payload.to_string().as_bytes(), true);
    }

    /// Returns every payload published on `topic`, by a client or by the test, oldest first.
    pub fn get_messages(&self, topic: &str) -> Vec<String> {
        self.lock_state()
            .messages
            .get(topic)
            .cloned()
            .unwrap_or_default()
    }

    pub fn get_retained(&self, topic: &str) -> Option<String> {
        self.lock_state().retained.get(topic).cloned()
    }

    /// Returns the last-will topic of each connected client.
    pub fn get_will_topics(&self) -> Vec<String> {
        let state = self.lock_state();
        state
            .clients
            .values()
            .filter_map(|client| Some(client.last_will.as_ref()?.topic.clone()))
            .collect()
    }

    /// Closes every connection, which publishes the last wills.
    pub fn drop_connections(&self) {
        for client in self.lock_state().clients.values() {
            let _ = client.socket.shutdown(Shutdown::Both);
        }
    }

    /// While `is_refusing`, CONNECT is answered with "service unavailable".
    pub fn set_refusing(&self, is_refusing: bool) {
        self.lock_state().is_refusing = is_refusing;
    }

    fn lock_state(&self) -> MutexGuard<'_, BrokerState> {
        self.state.lock().unwrap()
    }
}

fn accept_clients(listener: &TcpListener, state: &Weak<Mutex<BrokerState>>) {
    while let (Ok((socket, address)), Some(state)) = (listener.accept(), state.upgrade()) {
        thread::spawn(move || serve_client(socket, address, &state));
    }
}

fn serve_client(mut socket: TcpStream, address: SocketAddr, state: &Mutex<BrokerState>) {
    let sender = spawn_writer(socket.try_clone().unwrap());
    let send_packet = |packet| _ = sender.send(packet);
    let mut buffer = BytesMut::new();
    while let Some(packet) = read_packet(&mut socket, &mut buffer) {
        let mut state = state.lock().unwrap();
        match packet {
            Packet::Connect(_) if state.is_refusing => {
                return send_packet(Packet::ConnAck(ConnAck::new(
                    ConnectReturnCode::ServiceUnavailable,
                    false,
                )));
            }
            Packet::Connect(connect) => {
                let (socket, last_will) = (socket.try_clone().unwrap(), connect.last_will);
                state.clients.insert(
                    address,
                    Client {
                        socket,
                        sender: sender.clone(),
                        filters: Vec::new(),
                        last_will,
                    },
                );
                send_packet(Packet::ConnAck(ConnAck::new(
                    ConnectReturnCode::Success,
                    false,
                )));
            }
            Packet::Subscribe(request) => {
                let codes =
                    vec![SubscribeReasonCode::Success(QoS::AtMostOnce); request.filters.len()];
                send_packet(Packet::SubAck(SubAck::new(request.pkid, codes)));
                request
                    .filters
                    .into_iter()
                    .for_each(|filter| state.add_subscription(address, filter.path));
            }
            Packet::Publish(message) => {
                state.route_message(&message.topic, &message.payload, message.retain)
            }
            Packet::PingReq => send_packet(Packet::PingResp),
            Packet::Disconnect => {
                state.clients.remove(&address);
                return;
            }
            packet => panic!("the mock broker does not support {packet:?}"),
        }
    }
    let mut state = state.lock().unwrap();
    if let Some(will) = state
        .clients
        .remove(&address)
        .and_then(|client| client.last_will)
    {
        state.route_message(&will.topic, &will.message, will.retain);
    }
}

fn spawn_writer(mut socket: TcpStream) -> Sender<Packet> {
    let (sender, packets) = channel::<Packet>();
    let _ = socket.set_nodelay(true);
    thread::spawn(move || {
        packets.into_iter().try_for_each(|packet| {
            let mut bytes = BytesMut::new();
            packet.write(&mut bytes, usize::MAX).unwrap();
            socket.write_all(&bytes)
        })
    });
    sender
}

/// Returns `None` once the connection is closed.
fn read_packet(socket: &mut TcpStream, buffer: &mut BytesMut) -> Option<Packet> {
    let mut chunk = [0; 8192];
    loop {
        match Packet::read(buffer, usize::MAX) {
            Ok(packet) => return Some(packet),
            Err(mqttbytes::Error::InsufficientBytes(_)) => {}
            Err(error) => panic!("the client sent a malformed packet: {error}"),
        }
        let byte_count = socket
            .read(&mut chunk)
            .ok()
            .filter(|byte_count| *byte_count > 0)?;
        buffer.extend_from_slice(&chunk[..byte_count]);
    }
}
