//! The two bounded queues between the network thread and the meter thread.

mod inbox;
mod outbox;

pub use inbox::{Inbox, NetworkEvent, QueuedEvent, StatusRequest, StatusResponse};
pub use outbox::{Outbox, OutboxReceiver};
