use std::fmt;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_schema::ArrowError;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the classes that a caller can act on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The options contradict each other or cannot be understood.
    Usage,
    /// A file or bucket does not exist.
    NotFound,
    /// The credentials were refused, or do not allow the operation.
    Access,
    /// The output exists, and no write mode was given.
    Exists,
    /// A disk or the network failed.
    Io,
    /// The input is damaged, or does not fit what was asked.
    Data,
    /// A value does not fit the type or dialect that was guessed from the head of the input.
    Misfit,
    /// A column is missing, or the inputs' columns cannot be united.
    Schema,
    /// The coordinate reference system is unknown, implausible or not the expected one.
    Crs,
    /// The result is empty or too small, where that is not allowed.
    Empty,
    /// The job does not fit in the memory that it was given.
    Memory,
    /// The job was cancelled.
    Cancelled,
    /// The reader of standard output went away.
    ClosedPipe,
    /// A bug in marquet or in a library that it uses.
    Internal,
}

/// A place in a file. Lines and rows count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    Line(u64),
    Row(u64),
}

impl Position {
    pub fn number(self) -> u64 {
        let (Self::Line(number) | Self::Row(number)) = self;
        number
    }
}

/// An error with its place, its cause and what to try next.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    cause: String,
    file: Option<String>,
    position: Option<Position>,
    column: Option<String>,
    hint: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        let cause = cause.to_string();
        Self(Box::new(Details { kind, cause, file: None, position: None, column: None, hint: None }))
    }

    pub fn usage(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    pub fn data(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, cause)
    }

    pub fn schema(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Schema, cause)
    }

    pub fn crs(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Crs, cause)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error: {cause}"))
    }

    /// Recovers an `Error` that travelled through a library's error type, or else makes one of `kind`.
    pub fn unwrap_or(error: &(dyn std::error::Error + 'static), kind: ErrorKind) -> Self {
        std::iter::successors(Some(error), |error| match error.downcast_ref::<io::Error>() {
            // `io::Error::source` skips the error that it wraps.
            Some(io) => io.get_ref().map(|inner| inner as _),
            None => error.source(),
        })
        .find_map(|error| error.downcast_ref::<Self>().cloned())
        .unwrap_or_else(|| Self::new(kind, error))
    }

    /// Names the file, unless the error already names one.
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        if !matches!(self.kind(), ErrorKind::Cancelled | ErrorKind::ClosedPipe) {
            self.0.file.get_or_insert_with(|| file.to_string());
        }
        self
    }

    pub fn at(mut self, position: Position) -> Self {
        self.0.position = Some(position);
        self
    }

    pub fn in_column(mut self, column: impl Into<String>) -> Self {
        self.0.column.get_or_insert_with(|| column.into());
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    pub fn position(&self) -> Option<Position> {
        self.0.position
    }

    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let position = self.position().map(|position| match position {
            Position::Line(line) => format!("line {line}"),
            Position::Row(row) => format!("row {row}"),
        });
        let column = self.column().map(|column| format!("column {column:?}"));
        let place: Vec<_> = [self.0.file.clone(), position, column].into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        f.write_str(self.cause())?;
        self.hint().map_or(Ok(()), |hint| write!(f, ". {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            NotFound => Self::new(ErrorKind::NotFound, "no such file or directory"),
            PermissionDenied => Self::new(ErrorKind::Access, "permission denied"),
            StorageFull | QuotaExceeded => Self::new(ErrorKind::Io, "the disk is full"),
            BrokenPipe => Self::new(ErrorKind::ClosedPipe, "the pipe was closed"),
            _ => Self::unwrap_or(&error, ErrorKind::Io),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::other(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::unwrap_or(&error, ErrorKind::Data)
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        ArrowError::ExternalError(Box::new(error))
    }
}

/// Runs `work`, turning a panic (a dependency's, on damaged input) into an error.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Error::internal(text.unwrap_or("a panic")).with_hint("The input may be damaged"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_gives_place_cause_and_hint() {
        let error =
            Error::data("bad").in_file("a.csv").at(Position::Line(3)).in_column("n").with_hint("Try --type");
        assert_eq!(error.to_string(), "a.csv, line 3, column \"n\": bad. Try --type");
    }

    #[test]
    fn kind_survives_a_trip_through_other_error_types() {
        let io = io::Error::from(Error::new(ErrorKind::Access, "refused"));
        assert_eq!(Error::from(ArrowError::from(io)).kind(), ErrorKind::Access);
    }
}
