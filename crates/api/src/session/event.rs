use wattsplit_signal::Time;

/// Why a reading was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DropReason {
    /// It is older than the last reading, or its interval has already been estimated.
    Late,
    /// It has the last reading's timestamp.
    Duplicate,
    /// Its timestamp jumps ahead, and the next reading contradicts it.
    ClockJump,
}

/// An output of a [`StreamSession`](super::StreamSession).
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)] // The fields repeat the parameters of `StreamSession::push`.
pub enum Event<'a> {
    /// A reading passed timestamp validation.
    Accepted {
        time: Time,
        values: &'a [f32],
        source: usize,
    },
    /// A reading was dropped.
    Dropped { source: usize, reason: DropReason },
    /// The meter's clock has been set back, and the readings that follow start a new series.
    Rewound,
    /// An interval of the input columns is complete.
    Resampled { time: Time, values: &'a [f32] },
    /// An interval's estimate, with a value for each output column.
    Estimate { time: Time, values: &'a [f32] },
}
