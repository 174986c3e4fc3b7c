//! Runs `wattsplit serve` against an in-process mock MQTT broker.

#![cfg(unix)]

mod broker;
mod connection;
mod devices;
mod discovery;
mod fixture;
mod http;
mod readings;
mod released;
