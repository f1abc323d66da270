//! Turns a store's error into one line. The original is never shown: it may quote a signed URL or a key.

use marquet_flow::{Error, ErrorKind};
use object_store::Error as StoreError;
use object_store::client::{HttpError, HttpErrorKind};

use crate::input::changed;
use crate::output::exists;

/// `service` names the endpoint, and `login_hint` says where its credentials came from.
pub fn explain(error: &StoreError, service: &str, login_hint: &str) -> Error {
    let causes: Vec<_> =
        std::iter::successors(Some(error as &(dyn std::error::Error + 'static)), |&error| error.source())
            .collect();
    if let Some(ours) = causes.iter().find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let text = error.to_string();
    let between =
        |open: &str, close: char| text.split_once(open).and_then(|(_, rest)| rest.split(close).next());
    let code = between("<Code>", '<').filter(|code| code.chars().all(char::is_alphanumeric));
    let status = between("status code: ", ':');
    let detail = code.or(status).map_or_else(String::new, |detail| format!(" ({detail})"));
    let transport: Vec<_> =
        causes.iter().filter_map(|cause| cause.downcast_ref::<HttpError>()).map(HttpError::kind).collect();
    let root_cause =
        causes.last().map(|cause| cause.to_string()).filter(|cause| !cause.contains('?')).unwrap_or_default();
    let refused =
        |what| Error::new(ErrorKind::Access, format!("{service} {what}{detail}")).with_hint(login_hint);
    match (error, code.unwrap_or_default()) {
        (_, "NoSuchBucket" | "ContainerNotFound") => {
            Error::new(ErrorKind::NotFound, format!("the bucket does not exist at {service}"))
        }
        (
            _,
            "InvalidAccessKeyId"
            | "SignatureDoesNotMatch"
            | "InvalidToken"
            | "ExpiredToken"
            | "AuthenticationFailed",
        )
        | (StoreError::Unauthenticated { .. }, _) => refused("refused the credentials"),
        (StoreError::PermissionDenied { .. }, _) | (_, "AccessDenied") => refused("denied access"),
        _ if status.is_some_and(|status| status.starts_with("401") || status.starts_with("403")) => {
            refused("denied access")
        }
        (StoreError::NotFound { .. }, _) => Error::new(ErrorKind::NotFound, "no such file"),
        (StoreError::AlreadyExists { .. }, _) => exists(),
        (StoreError::Precondition { .. }, _) => changed(),
        _ if transport.contains(&HttpErrorKind::Connect) => {
            Error::new(ErrorKind::Io, format!("cannot reach {service} ({root_cause})"))
                .with_hint("Check the endpoint and the network")
        }
        _ if !transport.is_empty() => {
            Error::new(ErrorKind::Io, format!("the connection to {service} kept failing ({root_cause})"))
        }
        _ if text.contains("redirect without") => {
            Error::new(ErrorKind::Io, "the bucket is in another region")
                .with_hint("Give --storage-option region=NAME")
        }
        _ if !detail.is_empty() => {
            Error::new(ErrorKind::Io, format!("{service} answered with an error{detail}"))
        }
        _ => Error::new(ErrorKind::Io, format!("a request to {service} failed ({root_cause})")),
    }
}
