//! Runs a stream of tasks on the pool and yields their output in order, within the memory budget.

use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use crate::pool::Urgency;
use crate::{Context, Pending, Reservation, Result, catch_panic};

/// Memory is what normally holds tasks back; this bounds those that need next to none.
const MOST_AHEAD: usize = 256;

/// Something whose memory the budget accounts for.
pub trait Weigh {
    fn bytes(&self) -> usize;
}

type Items<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// Tasks in input order. Making one may block on input or memory: that is the back-pressure.
pub type Tasks<T> = Box<dyn Iterator<Item = Result<Task<T>>> + Send>;

/// Lazy work that yields items, with the memory reserved for it.
///
/// A task pauses once its output fills its allowance, and goes on when the consumer reaches it. The
/// oldest task therefore finishes in the memory that it already holds, however much it yields.
pub struct Task<T> {
    items: Items<T>,
    allowance: usize,
    reservation: Reservation,
}

impl<T: Weigh + Send + 'static> Task<T> {
    /// A task that yields one item.
    pub fn single(reservation: Reservation, work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        Self::stream(reservation, usize::MAX, std::iter::once_with(work))
    }

    /// `reservation` must cover the task's working memory and, if it may pause, two allowances: one is
    /// consumed while the next is made.
    pub fn stream(
        reservation: Reservation,
        allowance: usize,
        items: impl Iterator<Item = Result<T>> + Send + 'static,
    ) -> Self {
        Self { items: Box::new(items), allowance, reservation }
    }

    /// Adds a stage that runs on the same worker, while the item is still in cache.
    pub fn map(self, mut stage: impl FnMut(T) -> Result<T> + Send + 'static) -> Self {
        Self { items: Box::new(self.items.map(move |item| stage(item?))), ..self }
    }

    fn start(self, urgency: Urgency, context: &Context) -> Step<T> {
        let (cancel, (made, items)) = (context.cancel.clone(), unbounded());
        let urgent = context.pool.more_urgent_than(urgency);
        let rest = context.pool.spawn(urgency, &context.cancel, move || {
            let (mut task, mut bytes) = (self, 0);
            while let Some(item) = task.items.next() {
                cancel.check()?;
                let failed = item.is_err();
                bytes += item.as_ref().map_or(0, Weigh::bytes);
                if made.send(item).is_err() || failed {
                    break;
                }
                if bytes >= task.allowance {
                    return Ok(Rest::Paused(task));
                }
                if task.items.size_hint().1 != Some(0) {
                    urgent.run_waiting();
                }
            }
            drop(task.items);
            // After a pause, the items of the step before may still be waiting too.
            let earlier = if matches!(urgency, Urgency::Drains) { task.allowance } else { 0 };
            task.reservation.resize(bytes + earlier);
            Ok(Rest::Done(task.reservation))
        });
        Step { items, rest: Some(rest) }
    }
}

/// A task's work up to its next pause. Items can be taken as soon as they are made.
struct Step<T> {
    items: Receiver<Result<T>>,
    /// `None` once it has been seen to.
    rest: Option<Pending<Rest<T>>>,
}

enum Rest<T> {
    Paused(Task<T>),
    Done(Reservation),
}

/// The output of tasks, in their order. Dropping it cancels them.
pub struct Ordered<T> {
    context: Context,
    admitted: Receiver<Result<Step<T>>>,
    current: Option<Step<T>>,
    resumed: Option<Step<T>>,
    /// Stands for the current step's items and for the one last handed out.
    held: Option<Reservation>,
}

impl<T: Weigh + Send + 'static> Ordered<T> {
    /// `context` must be the one that the tasks use, and is cancelled on drop.
    pub fn start(context: &Context, tasks: Tasks<T>) -> Result<Self> {
        let (queue, admitted) = bounded(MOST_AHEAD);
        let feeder_context = context.clone();
        thread::Builder::new()
            .name("marquet-reader".into())
            .spawn(move || feed(&feeder_context, tasks, &queue))?;
        Ok(Self { context: context.clone(), admitted, current: None, resumed: None, held: None })
    }

    fn advance(&mut self) -> Result<Option<T>> {
        loop {
            if let Some(step) = &mut self.current {
                let item = self.context.cancel.receive(&step.items)?;
                match step
                    .rest
                    .take_if(|rest| item.is_none() || rest.is_ready())
                    .map(Pending::wait)
                    .transpose()?
                {
                    Some(Rest::Paused(task)) => {
                        self.resumed = Some(task.start(Urgency::Drains, &self.context))
                    }
                    Some(Rest::Done(reservation)) => self.held = Some(reservation),
                    None => {}
                }
                if item.is_some() {
                    return item.transpose();
                }
            }
            (self.held, self.current) = (None, self.resumed.take());
            if self.current.is_none() {
                let Some(admitted) = self.context.cancel.receive(&self.admitted)? else { return Ok(None) };
                self.current = Some(admitted?);
            }
        }
    }
}

fn feed<T: Weigh + Send + 'static>(context: &Context, mut tasks: Tasks<T>, queue: &Sender<Result<Step<T>>>) {
    let mut next = || context.cancel.check().and_then(|()| tasks.next().transpose());
    while let Some(task) = catch_panic(&mut next).transpose() {
        let failed = task.is_err();
        if queue.send(task.map(|task| task.start(Urgency::Fills, context))).is_err() || failed {
            return;
        }
    }
}

impl<T: Weigh + Send + 'static> Iterator for Ordered<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.advance().transpose()
    }
}

impl<T> Drop for Ordered<T> {
    fn drop(&mut self) {
        self.context.cancel.cancel();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::time::Duration;

    use super::*;
    use crate::{ByteSize, Limits};

    const MEGABYTE: usize = 1_000_000;

    impl Weigh for usize {
        fn bytes(&self) -> usize {
            MEGABYTE
        }
    }

    fn context() -> Context {
        Context::new(&Limits { memory: Some(ByteSize(200_000_000)), threads: Some(4), ..Limits::default() })
            .unwrap()
    }

    #[test]
    fn output_keeps_task_order_and_stays_within_the_share() {
        let (context, made) = (context(), Arc::new(AtomicUsize::new(0)));
        let (source, counter) = (context.clone(), made.clone());
        let tasks = (0..20).map(move |task| {
            let (reservation, made) =
                (source.reserve_morsel(10 * MEGABYTE, usize::MAX, "a task")?, counter.clone());
            let items = (task * 50..(task + 1) * 50).map(move |item| {
                thread::sleep(Duration::from_micros(item as u64 * 7 % 90));
                made.fetch_add(1, SeqCst);
                Ok(item)
            });
            Ok(Task::stream(reservation, 5 * MEGABYTE, items))
        });
        let mut taken = 0;
        for item in Ordered::start(&context, Box::new(tasks)).unwrap() {
            assert_eq!(item.unwrap(), taken);
            assert!((made.load(SeqCst) - taken) * MEGABYTE <= context.memory.morsels.capacity());
            taken += 1;
        }
        assert_eq!(taken, 1000);
    }

    #[test]
    fn an_item_is_taken_and_worked_on_before_its_task_has_ended() {
        let context = Context::new(&Limits { threads: Some(1), ..Limits::default() }).unwrap();
        let is_drained = Arc::new(AtomicUsize::new(0));
        let seen = is_drained.clone();
        let until_drained = (0..10_000).take_while(move |_| {
            thread::sleep(Duration::from_millis(1));
            seen.load(SeqCst) == 0
        });
        let task = Task::stream(context.memory.morsels.charge(0), usize::MAX, until_drained.map(Ok));
        let mut items = Ordered::start(&context, Box::new(std::iter::once(Ok(task)))).unwrap();
        assert_eq!(items.next().unwrap().unwrap(), 0);
        context.spawn(move || Ok(is_drained.fetch_add(1, SeqCst))).wait().unwrap();
        assert!(items.count() < 9_999);
    }

    #[test]
    fn a_panic_in_the_source_is_an_error_and_not_the_end() {
        let tasks: Tasks<usize> = Box::new(std::iter::from_fn(|| panic!("boom")));
        assert!(Ordered::start(&context(), tasks).unwrap().next().unwrap().is_err());
    }
}
