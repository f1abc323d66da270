//! The driver's side of the conversation with a scheduler.

use std::collections::BTreeMap;
use std::sync::Arc;

use marquet_flow::{Cancel, Context, Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::protocol::{Done, Task, VERSION, Work};

/// A scheduler. It only carries tasks to [`crate::work`] in other processes, and their results back.
///
/// Requests and answers are JSON. Any answer may be `{"error": TEXT}`.
///
/// | Request | Answer |
/// |---|---|
/// | `{"everywhere": TASK}` | `{"workers": {NAME: [THREADS, RESULT]}}`, once each worker has run it |
/// | `{"submit": [TASK]}` | `{}`, at once |
/// | `{"collect": SECONDS}` | `{"done": [[INDEX, RESULT]]}`: the submitted tasks that have newly ended |
/// | `{"cancel": true}` | `{}`; no more of the submitted tasks start |
pub trait Cluster: Send + Sync {
    /// Answers one request.
    fn call(&self, request: &str) -> Result<String>;
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    error: Option<String>,
    workers: BTreeMap<String, (usize, String)>,
    done: Vec<(usize, String)>,
}

pub struct Link {
    pub cluster: Arc<dyn Cluster>,
    pub run: String,
    pub context: Context,
}

fn outcome(result: &str) -> Result<Done> {
    serde_json::from_str(result).map_err(Error::internal)?
}

impl Link {
    fn ask(&self, request: Value) -> Result<Answer> {
        let answer: Answer =
            serde_json::from_str(&self.cluster.call(&request.to_string())?).map_err(Error::internal)?;
        answer
            .error
            .clone()
            .map_or(Ok(answer), |cause| Err(Error::new(ErrorKind::Io, format!("on the cluster, {cause}"))))
    }

    fn task(&self, work: Work) -> Result<String> {
        let work = serde_json::to_value(work).map_err(Error::internal)?;
        serde_json::to_string(&Task { version: VERSION.into(), run: self.run.clone(), work })
            .map_err(Error::internal)
    }

    /// Returns how many tasks can run at once.
    pub fn everywhere(&self, work: Work) -> Result<usize> {
        let workers = self.ask(json!({"everywhere": self.task(work)?}))?.workers;
        for (name, (_, result)) in &workers {
            let hint = format!(
                "That is on the worker {name}. All workers need this marquet, and the same paths and credentials"
            );
            outcome(result).map_err(|error| error.with_hint(hint))?;
        }
        let slots = Some(workers.values().map(|(threads, _)| threads).sum()).filter(|slots| *slots > 0);
        slots.ok_or_else(|| Error::new(ErrorKind::Io, "the cluster has no workers"))
    }

    /// The results in the tasks' order. After a failure, no task is left running.
    pub fn run(&self, works: Vec<Work>) -> Result<Vec<Done>> {
        self.gather(works).inspect_err(|_| {
            // The first error is the one to report.
            self.ask(json!({"cancel": true})).ok();
            self.everywhere(Work::Stop).ok();
        })
    }

    fn gather(&self, works: Vec<Work>) -> Result<Vec<Done>> {
        let tasks = works.into_iter().map(|work| self.task(work)).collect::<Result<Vec<_>>>()?;
        let mut done = BTreeMap::new();
        self.ask(json!({"submit": tasks}))?;
        while done.len() < tasks.len() {
            self.context.cancel.check()?;
            for (index, result) in self.ask(json!({"collect": Cancel::POLL.as_secs_f64()}))?.done {
                if let std::collections::btree_map::Entry::Vacant(place) = done.entry(index) {
                    self.context.progress.absorb(&place.insert(outcome(&result)?).costs);
                }
            }
        }
        Ok(done.into_values().collect())
    }
}
