//! Remote staging: a multipart upload that is not yet completed, or the bytes of a file smaller than a part.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use marquet_flow::{Cancel, Context, Pending, Reservation, Result};
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode, PutPayload};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Object;
use super::clouds::Connection;
use super::network::CREATE_ONLY;
use super::object::quoted;
use crate::Location;
use crate::location::Cloud;

/// The least that S3 accepts.
const SMALLEST_PART: usize = 5 << 20;
const USUAL_PART: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 6;
/// S3 allows 10,000 parts. After this many, parts double every 500, which reaches its 5 TB limit on objects.
const EQUAL_PARTS: usize = 5000;

/// Dropping it aborts the upload.
pub struct Upload {
    object: Object,
    context: Context,
    id: Option<String>,
    begun: Uploads,
    /// Abandons the parts that are on their way.
    stop: Cancel,
    part: Vec<u8>,
    reservation: Reservation,
    sending: VecDeque<(Pending<PartId>, Reservation)>,
    sent: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StagedUpload {
    Whole(Bytes),
    Parts { id: String, parts: Vec<String> },
}

/// The path and id of each upload that was begun below a directory.
#[derive(Clone)]
pub struct Uploads {
    root: Location,
    begun: Arc<Mutex<Vec<(String, String)>>>,
    /// A directory in which each is also noted, for another process to find.
    notices: Option<Location>,
}

impl Uploads {
    pub fn below(root: &Location, begun: Vec<(String, String)>) -> Self {
        Self { root: root.clone(), begun: Arc::new(Mutex::new(begun)), notices: None }
    }

    pub fn with_notices(self, directory: Location) -> Self {
        Self { notices: Some(directory), ..self }
    }

    pub fn count(&self) -> usize {
        self.begun.lock().len()
    }

    pub fn all(&self) -> Vec<(String, String)> {
        self.begun.lock().clone()
    }

    pub fn set(&self, begun: Vec<(String, String)>) {
        *self.begun.lock() = begun;
    }

    async fn begin(
        &self,
        file: &Location,
        connection: &Connection,
        path: &Path,
    ) -> object_store::Result<String> {
        let id = connection.bucket()?.create_multipart(path).await?;
        self.begun.lock().extend(file.below(&self.root).map(|path| (path, id.clone())));
        if let Some(Location::Object { key, .. }) = &self.notices {
            let notice = serde_json::json!([file.below(&self.root), id]).to_string();
            connection
                .store
                .put(&Path::parse(format!("{key}/{:032x}", fastrand::u128(..)))?, notice.into())
                .await?;
        }
        Ok(id)
    }
}

impl Upload {
    pub fn new(object: Object, begun: Uploads, context: &Context) -> Self {
        let reservation = context.memory.upload.charge(0);
        Self {
            object,
            context: context.clone(),
            id: None,
            begun,
            stop: context.cancel.child(),
            part: Vec::new(),
            reservation,
            sending: VecDeque::new(),
            sent: Vec::new(),
        }
    }

    fn part_size(&self) -> usize {
        let number = self.sent.len() + self.sending.len();
        let first = (self.context.memory.upload.capacity() / 3).clamp(SMALLEST_PART, USUAL_PART);
        first << number.checked_sub(EQUAL_PARTS).map_or(0, |beyond| beyond / 500 + 1).min(9)
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let size = self.part_size();
            if self.part.is_empty() {
                self.make_room(size)?;
                self.part.reserve_exact(size);
            }
            let (now, later) = bytes.split_at(bytes.len().min(size - self.part.len()));
            self.part.extend_from_slice(now);
            bytes = later;
            if self.part.len() == size {
                self.send_part()?;
            }
        }
        Ok(())
    }

    fn make_room(&mut self, size: usize) -> Result<()> {
        let share = self.context.memory.upload.clone();
        if size > share.capacity() {
            return Err(share.refusal(size, "a part of this large an upload"));
        }
        self.reservation.resize(size);
        while (share.is_overdrawn() || self.sending.len() >= PARTS_IN_FLIGHT) && self.await_oldest()? {}
        Ok(())
    }

    fn await_oldest(&mut self) -> Result<bool> {
        let Some((part, _reservation)) = self.sending.pop_front() else { return Ok(false) };
        self.sent.push(part.wait()?.content_id);
        Ok(true)
    }

    fn send_part(&mut self) -> Result<()> {
        if self.id.is_none() {
            // Never abandoned, since an upload whose id is lost cannot be aborted.
            let (begun, file) = (self.begun.clone(), self.object.file.location.clone());
            let create = self.object.spawn(&Cancel::default(), async move |connection, path| {
                begun.begin(&file, &connection, &path).await
            });
            self.id = Some(create.wait()?);
        }
        let (id, number) = (self.id.clone().unwrap_or_default(), self.sent.len() + self.sending.len());
        let part = PutPayload::from(std::mem::take(&mut self.part));
        let sending = self.object.spawn(&self.stop, async move |connection, path| {
            connection.bucket()?.put_part(&path, &id, number, part).await
        });
        let reservation = std::mem::replace(&mut self.reservation, self.context.memory.upload.charge(0));
        self.sending.push_back((sending, reservation));
        Ok(())
    }

    pub fn finish(mut self) -> Result<StagedUpload> {
        if self.id.is_some() && !self.part.is_empty() {
            self.send_part()?;
        }
        while self.await_oldest()? {}
        Ok(match self.id.take() {
            Some(id) => StagedUpload::Parts { id, parts: std::mem::take(&mut self.sent) },
            None => StagedUpload::Whole(Bytes::copy_from_slice(&self.part)),
        })
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            // A part that arrives after the abort would keep the upload alive.
            self.stop.cancel();
            self.sending.drain(..).for_each(|(part, _)| part.settle());
            // The error that led here is the one to report.
            StagedUpload::Parts { id, parts: Vec::new() }.discard(self.object.clone()).ok();
        }
    }
}

impl StagedUpload {
    /// Uploads `bytes` without completing the upload, and yields what `then` makes of it.
    pub fn of_one_part<T: Send + 'static>(
        object: &Object,
        bytes: Bytes,
        begun: &Uploads,
        then: impl FnOnce(Self) -> T + Clone + Send + 'static,
    ) -> Pending<T> {
        let (begun, file) = (begun.clone(), object.file.location.clone());
        object.spawn(&Cancel::default(), async move |connection, path| {
            let id = begun.begin(&file, &connection, &path).await?;
            let part = connection.bucket()?.put_part(&path, &id, 0, bytes.into()).await?;
            Ok(then(Self::Parts { id, parts: vec![part.content_id] }))
        })
    }

    /// Completes an upload that may have been completed before. Yields whether its file is there.
    pub fn complete_once(
        object: &Object,
        id: String,
        parts: Vec<String>,
        size: u64,
        old: Option<String>,
    ) -> Pending<bool> {
        object.spawn(&Cancel::default(), async move |connection, path| {
            let parts = parts.into_iter().map(|content_id| PartId { content_id }).collect();
            match connection.bucket()?.complete_multipart(&path, &id, parts).await {
                Err(error) if is_gone(&error) => is_new(&connection, &path, size, old).await,
                completed => completed.map(|_| true),
            }
        })
    }

    pub fn abort(object: &Object, id: String) -> Pending<()> {
        object.spawn(&Cancel::default(), async move |connection, path| {
            let aborted = connection.bucket()?.abort_multipart(&path, &id).await;
            aborted.or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })
        })
    }

    /// Runs to its end even in a cancelled job, so that the outcome is known. A request whose answer was lost is
    /// repeated, and may then find its own file in the way.
    pub fn publish(self, object: Object, size: u64, overwrite: bool) -> Result<()> {
        let (staged, is_conditional) = (self.clone(), !overwrite && object.cloud() == Some(Cloud::S3));
        let published = object.spawn(&Cancel::default(), async move |connection, path| {
            let (id, parts): (_, Vec<_>) = match staged {
                Self::Parts { id, parts } => {
                    (id, parts.into_iter().map(|content_id| PartId { content_id }).collect())
                }
                Self::Whole(bytes) => return put_whole(&connection, &path, bytes, overwrite).await,
            };
            let taken = |source| object_store::Error::AlreadyExists { path: path.to_string(), source };
            // Only S3 can complete on a condition; elsewhere this look is the only guard.
            let old = connection.store.head(&path).await.ok();
            if !overwrite && old.is_some() {
                return Err(taken("it exists".into()));
            }
            let (bucket, spare) = (connection.bucket()?, parts.len());
            let Err(error) =
                CREATE_ONLY.scope(is_conditional, bucket.complete_multipart(&path, &id, parts)).await
            else {
                return Ok(());
            };
            let is_spent = bucket
                .put_part(&path, &id, spare, PutPayload::new())
                .await
                .is_err_and(|error| is_gone(&error));
            if is_spent && is_new(&connection, &path, size, old.and_then(|old| old.e_tag)).await? {
                return Ok(());
            }
            Err(if let object_store::Error::Precondition { source, .. } = error {
                taken(source)
            } else {
                error
            })
        });
        published.wait().inspect_err(|_| drop(self.discard(object)))
    }

    pub fn discard(self, object: Object) -> Result<()> {
        let Self::Parts { id, .. } = self else { return Ok(()) };
        Self::abort(&object, id).wait()
    }
}

async fn put_whole(
    connection: &Connection,
    path: &Path,
    bytes: Bytes,
    overwrite: bool,
) -> object_store::Result<()> {
    let mode = if overwrite { PutMode::Overwrite } else { PutMode::Create };
    let put = connection.store.put_opts(path, bytes.clone().into(), mode.into()).await.map(drop);
    if matches!(put, Err(object_store::Error::AlreadyExists { .. }))
        && let Ok(found) = connection.store.get(path).await
        && found.meta.size == bytes.len() as u64
        && found.bytes().await? == bytes
    {
        return Ok(());
    }
    put
}

/// Whether a file of this `size` is there that is not the `old` version.
async fn is_new(
    connection: &Connection,
    path: &Path,
    size: u64,
    old: Option<String>,
) -> object_store::Result<bool> {
    match connection.store.head(path).await {
        Err(object_store::Error::NotFound { .. }) => Ok(false),
        found => found.map(|found| {
            found.size == size && old.as_deref().map(quoted) != found.e_tag.as_deref().map(quoted)
        }),
    }
}

/// Whether the store no longer has the upload. MinIO drops its parts if a request to complete it breaks off.
fn is_gone(error: &object_store::Error) -> bool {
    ["NoSuchUpload", "InvalidPart", "InvalidBlockList"].iter().any(|code| error.to_string().contains(code))
}
