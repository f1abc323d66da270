//! The documents of a job in order: its inputs, what their catalogs link to, and the pages of its searches.

use std::collections::{HashSet, VecDeque};
use std::hash::{Hash, Hasher};
use std::io::{Cursor, Read};
use std::sync::Arc;

use marquet_flow::{Context, Error, Result};
use marquet_store::{Input, Location, Pass, Request, Storage};
use serde_json::Value;
use twox_hash::XxHash3_64;

use super::search::{Search, is_api_url, next_request};

/// This many documents may be on their way at once.
const AHEAD: usize = 32;

type Opening = Box<dyn FnOnce() -> Result<(Box<dyn Read + Send>, Location)> + Send>;

/// What is known of a document beside its text.
#[derive(Clone)]
pub struct Document {
    /// The index of the input that it is, or was reached from.
    pub file: usize,
    pub location: Location,
    /// Set for a page of a search, with its number.
    pub page: Option<(Request, u64)>,
    /// It was named or linked to, and not just found in a folder.
    pub follows_links: bool,
    input: Option<Input>,
    /// It was reached through a remote catalog, and lies in a bucket that the user did not name.
    is_foreign: bool,
}

pub struct Documents {
    queue: VecDeque<(Document, Option<Opening>)>,
    /// Digests of every location and request so far, so that links in a circle end.
    seen: HashSet<u64>,
    search: Search,
    pass: Pass,
    storage: Storage,
    anonymous: Storage,
    context: Context,
}

pub fn digest(value: &impl Hash) -> u64 {
    let mut hasher = XxHash3_64::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A URL is the same with and without its login.
fn place_digest(location: &Location) -> u64 {
    digest(&(location.to_string(), if let Location::Http(url) = location { url.query() } else { None }))
}

impl Document {
    pub fn name(&self) -> Arc<str> {
        match (&self.input, &self.page) {
            (Some(input), _) => input.name().clone(),
            (_, Some((_, number @ 2..))) => format!("{} (page {number})", self.location).into(),
            _ => self.location.to_string().into(),
        }
    }

    fn linked(&self, location: Location, page: Option<(Request, u64)>) -> Self {
        let is_other_bucket = match (&self.location, &location) {
            (Location::Object { bucket, .. }, Location::Object { bucket: linked, .. }) => bucket != linked,
            (own, _) => own.is_remote(),
        };
        Self {
            file: self.file,
            location,
            page,
            follows_links: true,
            input: None,
            is_foreign: self.is_foreign || is_other_bucket,
        }
    }
}

impl Documents {
    /// `named` are the job's arguments.
    pub fn new(
        inputs: Vec<(usize, Input)>,
        named: &[Location],
        search: &Search,
        pass: Pass,
        storage: &Storage,
        context: &Context,
    ) -> Result<Self> {
        let (mut queue, mut seen, named) =
            (VecDeque::new(), HashSet::new(), named.iter().collect::<HashSet<_>>());
        for (file, input) in inputs {
            let location = input.file().location.clone();
            let page = match &location {
                Location::Http(url) if input.is_api() => Some((search.request(url, true)?, 1)),
                _ => None,
            };
            let follows_links = named.contains(&location);
            seen.extend(
                follows_links
                    .then(|| place_digest(&location.follow(&location.name()).unwrap_or(location.clone()))),
            );
            let input = Some(input).filter(|input| !input.is_api());
            queue.push_back((
                Document { file, location, page, follows_links, input, is_foreign: false },
                None,
            ));
        }
        let (search, anonymous) = (search.clone(), storage.anonymous());
        Ok(Self { queue, seen, search, pass, storage: storage.clone(), anonymous, context: context.clone() })
    }

    pub fn next(&mut self) -> Result<Option<(Document, Box<dyn Read + Send>)>> {
        for index in 0..self.queue.len().min(AHEAD) {
            if self.queue[index].1.is_none() {
                let document = &self.queue[index].0;
                self.queue[index].1 =
                    Some(self.start(document).map_err(|error| error.in_file(document.name()))?);
            }
        }
        let Some((mut document, Some(opening))) = self.queue.pop_front() else { return Ok(None) };
        let (stream, location) = opening().map_err(|error| error.in_file(document.name()))?;
        document.location = location;
        self.context.progress.files_read.add(u64::from(document.input.is_some()));
        Ok(Some((document, stream)))
    }

    fn start(&self, document: &Document) -> Result<Opening> {
        let (location, pass, context) = (document.location.clone(), self.pass, self.context.clone());
        if let Some(input) = &document.input {
            let read = input.start(pass, &context);
            return Ok(Box::new(move || Ok((read()?, location))));
        }
        let Location::Http(url) = &location else {
            let find = if document.is_foreign { &self.anonymous } else { &self.storage }.find(&location);
            return Ok(Box::new(move || {
                let is_device =
                    matches!(&location, Location::Local(path) if path.exists() && !path.is_file());
                let input = if is_device {
                    Err(Error::data("a link leads here, but it is not a file"))
                } else {
                    find()
                }?;
                Ok((input.start(pass, &context)()?, location))
            }));
        };
        let (request, number) = document.page.clone().unwrap_or_else(|| (Request::get(url.clone()), 0));
        // Not every server takes a POST.
        let plain =
            (number == 1 && request.body.is_some()).then(|| self.search.request(url, false)).transpose()?;
        let (answer, storage) = (self.storage.request(&request, &context)?, self.storage.clone());
        Ok(Box::new(move || {
            let response = match (answer.wait()?, plain) {
                (refusal, Some(plain)) if [404, 405, 501].contains(&refusal.status) => {
                    storage.request(&plain, &context)?.wait()?
                }
                (response, _) => response,
            }
            .successful()?;
            Ok((Box::new(Cursor::new(response.body)) as _, Location::Http(response.url)))
        }))
    }

    /// Queues what a Catalog or Collection holds, before anything else. An API's search stands for all of it.
    pub fn follow_catalog(&mut self, catalog: &Document, links: &Value) -> Result<()> {
        let with_rel = |rels: &'static [&str]| {
            links.as_array().into_iter().flatten().filter(|link| rels.iter().any(|rel| link["rel"] == *rel))
        };
        let search = with_rel(&["search"])
            .next()
            .filter(|_| !self.search.is_empty() && catalog.input.is_some() || catalog.page.is_some());
        let has_pages =
            with_rel(&["items"]).next().is_some() && matches!(catalog.location, Location::Http(_));
        let chosen: Vec<_> = search.map_or_else(
            || with_rel(if has_pages { &["child", "items"] } else { &["child", "item"] }).collect(),
            |link| vec![link],
        );
        if search.is_none() && !has_pages && catalog.page.is_some() && !self.search.parameters.is_empty() {
            return Err(Error::usage("it is a static catalog, which cannot be searched")
                .with_hint("Select its items with --where"));
        }
        let mut linked = Vec::new();
        for link in chosen {
            let location = catalog.location.follow(link["href"].as_str().unwrap_or_default())?;
            let page = match &location {
                Location::Http(url) if search.is_some() || is_api_url(&location) => {
                    Some((self.search.request(url, true)?, 1))
                }
                _ => None,
            };
            linked.extend(
                self.seen.insert(place_digest(&location)).then(|| (catalog.linked(location, page), None)),
            );
        }
        linked.into_iter().rev().for_each(|entry| self.queue.push_front(entry));
        Ok(())
    }

    /// Queues the page after a FeatureCollection that came over HTTP.
    pub fn follow_page(&mut self, page: &Document, links: &Value) -> Result<()> {
        let next = links.as_array().into_iter().flatten().find(|link| link["rel"] == "next");
        let Some(link) = next.filter(|_| matches!(page.location, Location::Http(_))) else { return Ok(()) };
        self.seen.extend(page.page.iter().map(|(last, _)| digest(last)));
        let request = next_request(link, page.page.as_ref().map(|(last, _)| last), &page.location)?;
        if self.seen.contains(&digest(&request)) {
            self.context
                .progress
                .warn("paging_loop", "the server's pages link in a circle, so some items may be missing");
            return Ok(());
        }
        let number = page.page.as_ref().map_or(2, |(_, number)| number + 1);
        self.queue
            .push_front((page.linked(Location::Http(request.url.clone()), Some((request, number))), None));
        Ok(())
    }
}
