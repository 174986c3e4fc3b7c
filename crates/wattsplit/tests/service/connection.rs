//! The service loop across restarts and broker outages.

use crate::fixture::{ServiceFixture, format_meter, sum_values, wait_until};

const STATUS_TOPIC: &str = "wattsplit/wattsplit-home/status";

#[test]
fn totals_continue_after_a_kill() {
    let mut fixture = ServiceFixture::new();
    fixture.start(&format_meter("home", "meter"));
    (0..10).for_each(|minute| fixture.publish_reading("meter", minute * 60, 600.0));
    fixture.wait_for_states("home", 10);
    fixture.kill();
    assert_eq!(
        fixture.broker.get_retained(STATUS_TOPIC).unwrap(),
        "offline"
    );

    fixture.start(&format_meter("home", "meter"));
    (5..20).for_each(|minute| fixture.publish_reading("meter", minute * 60, 600.0));
    let states = fixture.wait_for_states("home", 20);
    assert_eq!(states[19]["time"], "2024-03-04T00:19:00Z");
    assert!(
        (sum_values(&states[19], "_energy") - 0.2).abs() < 1e-5,
        "{}",
        states[19]
    );
}

#[test]
fn the_service_reconnects_after_a_broker_outage() {
    let mut fixture = ServiceFixture::new();
    fixture
        .broker
        .publish_retained("meter", r#"{"time": 1709510400, "p": 9000, "q": 0}"#);
    fixture.start(&format_meter("home", "meter"));
    fixture.broker.set_refusing(true);
    fixture.broker.drop_connections();
    wait_until("/healthz reports the refusal", || {
        fixture
            .get_http("/healthz")
            .1
            .contains("ServiceUnavailable")
    });
    assert_eq!(fixture.get_http("/healthz").0, 503);

    fixture.broker.set_refusing(false);
    fixture.wait_until_online();
    assert_eq!(fixture.get_http("/healthz"), (200, "ok\n".to_owned()));
    (0..3).for_each(|minute| fixture.publish_reading("meter", minute * 60, 600.0));
    let state = &fixture.wait_for_states("home", 1)[0];
    assert!(
        (sum_values(state, "_power") - 600.0).abs() < 0.01,
        "the retained reading was used: {state}"
    );
}
