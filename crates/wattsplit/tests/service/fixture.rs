//! Runs the `wattsplit serve` binary in a temporary directory.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::broker::MockBroker;

const TIMEOUT: Duration = Duration::from_secs(60);

/// 2024-03-04T00:00:00Z, in Unix seconds.
pub const START_TIME: i64 = 1_709_510_400;

/// Returns the configuration of a meter that reads [`ServiceFixture::publish_reading`] on `topic`.
pub fn format_meter(name: &str, topic: &str) -> String {
    let fields = "{ time = 'time', p = 'p', q = 'q' }";
    format!(
        "[[meter]]\nname = '{name}'\nmodel = 'model.safetensors'\ntopic = '{topic}'\nfields = {fields}\n"
    )
}

/// Returns `relative_path` resolved against this crate's `tests` directory.
pub fn get_test_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests")
        .join(relative_path)
}

/// Polls `condition`, and panics with `description` after [`TIMEOUT`].
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(
            Instant::now() < deadline,
            "timed out waiting until {description}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Returns the sum of the values in a state message whose key ends in `suffix`, such as `_power`.
pub fn sum_values(state: &Value, suffix: &str) -> f64 {
    let entries = state
        .as_object()
        .unwrap()
        .iter()
        .filter(|(key, _)| key.ends_with(suffix));
    entries.map(|(_, value)| value.as_f64().unwrap()).sum()
}

/// A service's directory, broker and process.
///
/// The directory starts with `model.safetensors`, which reads `mains.p` and `mains.q` at a period
/// of one minute, and estimates `fridge` and `heat_pump`. The state directory is `service.state`.
pub struct ServiceFixture {
    pub broker: MockBroker,
    directory: TempDir,
    process: Option<Child>,
    status_topic: String,
}

impl ServiceFixture {
    pub fn new() -> Self {
        Self::with_broker(MockBroker::start())
    }

    pub fn with_broker(broker: MockBroker) -> Self {
        let fixture = Self {
            broker,
            directory: TempDir::new().unwrap(),
            process: None,
            status_topic: String::new(),
        };
        let model_path = get_test_path("model/released/0.2.0/wattnet.safetensors");
        fs::copy(model_path, fixture.get_path("model.safetensors")).unwrap();
        fixture
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Starts the service, and returns once it has subscribed and handled the retained messages.
    ///
    /// `meters` is TOML that follows the `[mqtt]` table, so it may begin with further `[mqtt]` keys.
    #[track_caller]
    pub fn start(&mut self, meters: &str) {
        assert!(self.process.is_none(), "the service is already running");
        let url = format!("mqtt://{}", self.broker.address);
        let config = format!("timezone = 'UTC'\n[http]\nport = 0\n[mqtt]\nurl = '{url}'\n{meters}");
        fs::write(self.get_path("service.toml"), config).unwrap();
        let previous_wills = self.broker.get_will_topics();
        let mut command = Command::new(env!("CARGO_BIN_EXE_wattsplit"));
        command.current_dir(self.directory.path()).args([
            "--threads",
            "1",
            "serve",
            "service.toml",
        ]);
        self.process = Some(
            command
                .stderr(File::create(self.get_path("log")).unwrap())
                .spawn()
                .unwrap(),
        );
        wait_until("the service connects", || {
            let exit_status = self.process.as_mut().unwrap().try_wait().unwrap();
            assert!(
                exit_status.is_none(),
                "the service exited: {}",
                self.read_log()
            );
            let will_topic = self
                .broker
                .get_will_topics()
                .into_iter()
                .find(|topic| !previous_wills.contains(topic));
            will_topic.map(|topic| self.status_topic = topic).is_some()
        });
        self.wait_until_online();
    }

    /// Waits until the service is connected, has subscribed and has handled the retained messages.
    #[track_caller]
    pub fn wait_until_online(&self) {
        wait_until("the service is online", || {
            self.broker.get_retained(&self.status_topic).as_deref() == Some("online")
        });
        self.synchronise();
    }

    /// Returns once the service has handled every message so far, and its output is at the broker.
    ///
    /// This sends Home Assistant's birth message, which the service answers by publishing its
    /// discovery configs, each meter's availability and finally its status again.
    #[track_caller]
    pub fn synchronise(&self) {
        let message_count = self.broker.get_messages(&self.status_topic).len();
        self.broker.publish("homeassistant/status", "online");
        wait_until("the service answers the birth message", || {
            self.broker.get_messages(&self.status_topic).len() > message_count
        });
    }

    /// Handles pending messages, and stops the service cleanly with SIGTERM.
    #[track_caller]
    pub fn stop(&mut self) {
        self.synchronise();
        let process_id = self.process.as_ref().unwrap().id().to_string();
        assert!(
            Command::new("sh")
                .args(["-c", "kill $0", &process_id])
                .status()
                .unwrap()
                .success()
        );
        let exit_status = self.wait_for_exit();
        assert!(exit_status.success(), "{exit_status}: {}", self.read_log());
    }

    /// Stops the service with SIGKILL.
    #[track_caller]
    pub fn kill(&mut self) {
        self.process.as_mut().unwrap().kill().unwrap();
        self.wait_for_exit();
    }

    /// Publishes active power `watts`, and zero reactive power, at `seconds` after [`START_TIME`].
    pub fn publish_reading(&self, topic: &str, seconds: i64, watts: f64) {
        self.broker.publish(
            topic,
            json!({ "time": START_TIME + seconds, "p": watts, "q": 0 }),
        );
    }

    /// Waits for at least `count` state messages of `meter_id`, and returns all of them.
    #[track_caller]
    pub fn wait_for_states(&self, meter_id: &str, count: usize) -> Vec<Value> {
        let topic = format!("wattsplit/{meter_id}/state");
        wait_until(&format!("{topic} has {count} messages"), || {
            self.broker.get_messages(&topic).len() >= count
        });
        self.broker
            .get_messages(&topic)
            .iter()
            .map(|text| serde_json::from_str(text).unwrap())
            .collect()
    }

    /// Returns the standard error of the latest start.
    pub fn read_log(&self) -> String {
        fs::read_to_string(self.get_path("log")).unwrap()
    }

    pub fn connect_http(&self) -> TcpStream {
        let log = self.read_log();
        let address = log
            .split_once("http://")
            .unwrap()
            .1
            .split_once('/')
            .unwrap()
            .0;
        TcpStream::connect(address).unwrap()
    }

    /// Returns the status code and the body of `GET path`.
    pub fn get_http(&self, path: &str) -> (u16, String) {
        let (mut socket, mut response) = (self.connect_http(), String::new());
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        socket
            .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
            .unwrap();
        socket.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (
            head.split(' ').nth(1).unwrap().parse().unwrap(),
            body.to_owned(),
        )
    }

    #[track_caller]
    fn wait_for_exit(&mut self) -> std::process::ExitStatus {
        wait_until("the service exits", || {
            self.process.as_mut().unwrap().try_wait().unwrap().is_some()
        });
        wait_until("the broker closes the connection", || {
            !self.broker.get_will_topics().contains(&self.status_topic)
        });
        self.process.take().unwrap().wait().unwrap()
    }
}

impl Drop for ServiceFixture {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = (process.kill(), process.wait());
            if std::thread::panicking() {
                eprintln!("service log:\n{}", self.read_log());
            }
        }
    }
}
