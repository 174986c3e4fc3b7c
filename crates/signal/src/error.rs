use std::fmt::{self, Display};
use std::io;

/// The result of anything in wattsplit that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The data or the options are wrong, and the user can put them right.
    Input,
    /// The user asked to stop.
    Interrupted,
    /// Whoever read the output went away.
    ClosedPipe,
    /// Anything else, such as a full disk.
    Failure,
}

/// What went wrong, where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    remedy: Option<String>,
}

impl Error {
    fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self {
            kind,
            message: cause.to_string(),
            remedy: None,
        }
    }

    /// Bad input or usage, which always has a remedy.
    pub fn input(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(ErrorKind::Input, cause).with_remedy(remedy)
    }

    /// A failure that is not the input's fault.
    pub fn failure(cause: impl Display) -> Self {
        Self::new(ErrorKind::Failure, cause)
    }

    /// The user asked to stop.
    pub fn interrupted(outcome: impl Display) -> Self {
        Self::new(ErrorKind::Interrupted, outcome)
    }

    /// An input file that could not be opened or read.
    pub fn reading(place: impl Display, cause: impl Display) -> Self {
        Self::input(
            format!("cannot read it: {cause}"),
            "check the path, and that the file is complete",
        )
        .at(place)
    }

    /// An output that could not be written.
    pub fn writing(place: impl Display, cause: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, IsADirectory, NotADirectory, NotFound};
        let message = format!("cannot write it: {cause}");
        match cause.kind() {
            BrokenPipe => Self::new(ErrorKind::ClosedPipe, message),
            NotFound | IsADirectory | NotADirectory => {
                Self::input(message, "name a file in a folder that exists")
            }
            _ => Self::failure(message).with_remedy("check the permissions and the free space"),
        }
        .at(place)
    }

    /// Sets what the user can do about it.
    pub fn with_remedy(self, remedy: impl Display) -> Self {
        Self {
            remedy: Some(remedy.to_string()),
            ..self
        }
    }

    /// Puts a place, such as a file or a line, in front of the message.
    pub fn at(self, place: impl Display) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.remedy
            .iter()
            .try_for_each(|remedy| write!(f, "\n  help: {remedy}"))
    }
}

impl std::error::Error for Error {}
