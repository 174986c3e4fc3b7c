//! The HTTP server under load.

use std::io::Read;
use std::time::{Duration, Instant};

use crate::fixture::{ServiceFixture, format_meter};

#[test]
fn idle_connections_are_evicted_and_do_not_delay_healthz() {
    let mut fixture = ServiceFixture::new();
    fixture.start(&format_meter("home", "meter"));
    let mut idle_sockets: Vec<_> = (0..100).map(|_| fixture.connect_http()).collect();
    let start = Instant::now();
    assert_eq!(fixture.get_http("/healthz"), (200, "ok\n".to_owned()));
    assert_eq!(
        idle_sockets[0].read(&mut [0]).unwrap(),
        0,
        "the oldest connection is closed"
    );
    // An idle connection's own timeout is 5 s.
    assert!(
        start.elapsed() < Duration::from_secs(3),
        "{:?}",
        start.elapsed()
    );
}
