use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use marquet_flow::{Context, Pending, Result};
use object_store::ListResult;
use object_store::list::PaginatedListOptions;
use object_store::path::Path;

use super::Client;
use super::client::key_path;
use crate::list::{Found, Search};
use crate::location::Bucket;
use crate::{FileRef, Location};

/// Enough keys to find one data file among markers and side files.
const SAMPLE_KEYS: usize = 20;
/// The most keys in one response.
const PAGE_KEYS: usize = 1000;

/// What a listing asked for, so that a second one can ask for it all at once.
#[derive(Default)]
pub struct Requests {
    /// Each prefix, and whether it was listed one level deep.
    prefixes: Vec<(Path, bool)>,
    levels: Option<usize>,
    pub is_one_response: bool,
}

impl Client {
    /// One flat listing, except that the levels at which directories may be ruled out are walked one by one.
    pub fn list(
        self: &Arc<Self>,
        bucket: &Bucket,
        search: &Search,
        earlier: Option<&Requests>,
        context: &Context,
    ) -> Result<Found> {
        let below = |path: &Path| path.as_ref().strip_prefix(search.root).map(str::to_owned);
        let start = |(prefix, is_shallow): &(Path, bool)| self.list_one(prefix.clone(), *is_shallow, context);
        let known = earlier.iter().flat_map(|earlier| &earlier.prefixes);
        let (mut ahead, mut prefixes): (HashMap<_, _>, _) =
            (known.map(|request| (request, start(request))).collect(), Vec::new());
        let mut list = |request: (Path, bool)| {
            let listing = ahead.remove(&request).unwrap_or_else(|| start(&request));
            prefixes.push(request);
            listing
        };
        let is_shallow = search.filter.is_some() || search.depth == Some(1);
        let mut listings = VecDeque::from([list((key_path(search.root)?, is_shallow))]);
        let levels = match (earlier, search.filter) {
            (None, Some(filter)) => self
                .sample(search.root, context)
                .wait()?
                .iter()
                .filter_map(below)
                .map(|path| filter.levels(&path))
                .max(),
            _ => earlier.and_then(|earlier| earlier.levels),
        };
        let (mut found, mut keys) = (Found::default(), 0);
        while let Some(listing) = listings.pop_front() {
            let ListResult { common_prefixes, objects, .. } = listing.wait()?;
            // A listing that was cut off is refused here.
            context.memory.hold_files(objects.len(), 0)?;
            keys += common_prefixes.len() + objects.len();
            for directory in common_prefixes {
                if let Some(path) = below(&directory).filter(|path| search.enters(path)) {
                    listings.push_back(list((directory, Some(path.split('/').count()) < levels)));
                }
            }
            for object in objects {
                let Some(path) = below(&object.location).filter(|path| found.offer(path, search)) else {
                    continue;
                };
                let location = Location::Object { bucket: bucket.clone(), key: object.location.into() };
                found
                    .files
                    .push((path, FileRef { location, size: Some(object.size), version: object.e_tag }));
            }
            context.memory.hold_files(found.files.len(), 0)?;
        }
        found.requests =
            Requests { is_one_response: prefixes.len() == 1 && keys < PAGE_KEYS, prefixes, levels };
        Ok(found)
    }

    fn list_one(self: &Arc<Self>, prefix: Path, is_shallow: bool, context: &Context) -> Pending<ListResult> {
        let most = context.memory.most_files() + 1;
        self.spawn(&context.cancel, None, move |connection| {
            let prefix = prefix.clone();
            async move {
                if is_shallow {
                    return connection.store.list_with_delimiter(Some(&prefix)).await;
                }
                let objects = connection.store.list(Some(&prefix)).take(most).try_collect().await?;
                Ok(ListResult { common_prefixes: Vec::new(), objects, extensions: Default::default() })
            }
        })
    }

    /// The first few keys, which show how the directories are named.
    fn sample(self: &Arc<Self>, root: &str, context: &Context) -> Pending<Vec<Path>> {
        let root = root.to_owned();
        self.spawn(&context.cancel, None, move |connection| {
            let root = root.clone();
            async move {
                let options = PaginatedListOptions { max_keys: Some(SAMPLE_KEYS), ..Default::default() };
                let page = connection
                    .bucket()?
                    .list_paginated(Some(root.as_str()).filter(|root| !root.is_empty()), options)
                    .await?;
                Ok(page.result.objects.into_iter().map(|object| object.location).collect())
            }
        })
    }
}
