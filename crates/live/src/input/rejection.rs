//! The reasons for dropping a message.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RejectReason {
    Late,
    Duplicate,
    Retained,
    Malformed,
    Oversized,
    ClockJump,
}

impl RejectReason {
    /// In the order of the discriminants, which index the counters.
    pub const ALL: [Self; 6] = [
        Self::Late,
        Self::Duplicate,
        Self::Retained,
        Self::Malformed,
        Self::Oversized,
        Self::ClockJump,
    ];

    /// Returns the name used in `/status.json` and `/metrics`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Late => "late",
            Self::Duplicate => "duplicate",
            Self::Retained => "retained",
            Self::Malformed => "malformed",
            Self::Oversized => "oversized",
            Self::ClockJump => "clock_jump",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Late => "the timestamp is before the last reading's",
            Self::Duplicate => "the timestamp equals the last reading's",
            Self::Retained => "the broker or a bridge sent a cached message of unknown age",
            Self::Malformed => "the payload cannot be parsed",
            Self::Oversized => "the payload exceeds the size limit",
            Self::ClockJump => "the timestamp jumps ahead",
        }
    }
}
