//! One connection to the broker.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::{Connect, ConnectReturnCode, Packet};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::framer::{Framer, MAX_PACKET_BYTES, MAX_READ_BYTES};
use crate::clock::Now;
use crate::config::BrokerConfig;
use crate::queue::{Inbox, OutboxReceiver};

const PING_INTERVAL: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const CONNACK_BYTES: usize = 4;

trait Transport: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Transport for T {}

pub struct Connection {
    stream: Box<dyn Transport>,
    /// A second handle to the socket under `stream`, for setting socket options.
    socket: std::net::TcpStream,
}

impl Connection {
    /// Performs the TCP, TLS and MQTT handshakes.
    pub async fn open(broker: &BrokerConfig) -> io::Result<Self> {
        let socket = TcpStream::connect((broker.host.as_str(), broker.port))
            .await?
            .into_std()?;
        socket.set_nodelay(true)?;
        let tcp_stream = TcpStream::from_std(socket.try_clone()?)?;
        let mut stream: Box<dyn Transport> = match &broker.tls {
            Some(tls) => Box::new(
                tls.connector
                    .connect(tls.server_name.clone(), tcp_stream)
                    .await?,
            ),
            None => Box::new(tcp_stream),
        };
        let connect_packet = Connect {
            keep_alive: KEEP_ALIVE.as_secs() as u16,
            ..broker.connect_packet.clone()
        };
        write_packet(&mut stream, &Packet::Connect(connect_packet)).await?;
        let mut reply = BytesMut::zeroed(CONNACK_BYTES);
        stream.read_exact(&mut reply).await?;
        let Ok(Packet::ConnAck(acknowledgement)) = Packet::read(&mut reply, MAX_PACKET_BYTES)
        else {
            return Err(io::Error::other(
                "the reply is not MQTT; check the port, and mqtt:// or mqtts://",
            ));
        };
        match acknowledgement.code {
            ConnectReturnCode::Success => Ok(Self { stream, socket }),
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => {
                Err(io::Error::other(
                    "the broker refuses the login; check the username and the password",
                ))
            }
            code => Err(io::Error::other(format!(
                "the broker rejected the connection ({code:?})"
            ))),
        }
    }

    /// Runs until the connection fails, or returns `Ok` after the outbox is dropped.
    pub async fn transfer_packets(
        self,
        inbox: &Inbox,
        outbox_receiver: &mut OutboxReceiver,
    ) -> io::Result<()> {
        let (reader, writer) = tokio::io::split(self.stream);
        tokio::select! {
            result = run_read_loop(reader, &self.socket, inbox) => result,
            result = run_write_loop(writer, outbox_receiver) => result,
        }
    }
}

async fn run_read_loop(
    mut reader: impl AsyncRead + Unpin,
    socket: &std::net::TcpStream,
    inbox: &Inbox,
) -> io::Result<()> {
    let mut framer = Framer::default();
    loop {
        framer.buffer.reserve(MAX_READ_BYTES);
        let mut limited_reader = (&mut reader).take(MAX_READ_BYTES as u64);
        if timeout(KEEP_ALIVE, limited_reader.read_buf(&mut framer.buffer)).await?? == 0 {
            return Err(io::Error::other("the broker closed the connection"));
        }
        let arrival_time = Now::read().wall;
        while let Some(event) = framer.next_event(arrival_time)? {
            inbox.send_event(event).await;
        }
        enable_quick_ack(socket)?;
    }
}

async fn run_write_loop(
    mut writer: impl AsyncWrite + Unpin,
    outbox_receiver: &mut OutboxReceiver,
) -> io::Result<()> {
    let mut ping_timer = tokio::time::interval(PING_INTERVAL);
    loop {
        tokio::select! {
            bytes = outbox_receiver.receive_bytes() => match bytes {
                Some(bytes) => write_bytes(&mut writer, &bytes).await?,
                None => return write_packet(&mut writer, &Packet::Disconnect).await,
            },
            _ = ping_timer.tick() => write_packet(&mut writer, &Packet::PingReq).await?,
        }
    }
}

async fn write_packet(writer: &mut (impl AsyncWrite + Unpin), packet: &Packet) -> io::Result<()> {
    let mut bytes = BytesMut::new();
    packet
        .write(&mut bytes, usize::MAX)
        .map_err(io::Error::other)?;
    write_bytes(writer, &bytes).await
}

async fn write_bytes(writer: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    timeout(KEEP_ALIVE, async {
        writer.write_all(bytes).await.and(writer.flush().await)
    })
    .await?
}

/// Mosquitto delays a small message until the previous one is acknowledged (Nagle's algorithm), and
/// Linux delays acknowledgements by 40 ms.
fn enable_quick_ack(_socket: &std::net::TcpStream) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    std::os::linux::net::TcpStreamExt::set_quickack(_socket, true)?;
    Ok(())
}
