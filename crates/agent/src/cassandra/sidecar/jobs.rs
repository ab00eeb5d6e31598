//! The jobs that a sidecar runs, and remembers for the operator to ask about.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use ballast_backup::{Failure, Meter};
use tokio::{
    sync::{Semaphore, watch},
    task::AbortHandle,
};

use super::protocol::{Answer, JobState};

const REMEMBERED: usize = 16;
/// Even beyond that number, so that the operator gets to see how each ended.
const REMEMBERED_FOR: Duration = Duration::from_mins(10);
/// Each holds manifests in memory.
const READERS: usize = 3;
/// The operator repeats a job as soon as it sees it fail.
const PAUSE_BEFORE_RETRY: Duration = Duration::from_secs(3);

type Outcome = Option<Result<Answer, Failure>>;

pub struct Jobs {
    /// Oldest first.
    entries: Mutex<VecDeque<Entry>>,
    born: Instant,
    readers: Arc<Semaphore>,
}

#[derive(Clone)]
struct Entry {
    id: String,
    exclusive: bool,
    began: Instant,
    meter: Arc<Meter>,
    outcome: watch::Receiver<Outcome>,
    task: AbortHandle,
}

impl Default for Jobs {
    fn default() -> Self {
        Self { entries: Mutex::default(), born: Instant::now(), readers: Semaphore::new(READERS).into() }
    }
}

impl Jobs {
    pub fn start<F>(&self, id: String, exclusive: bool, work: impl FnOnce(Arc<Meter>) -> F) -> JobState
    where
        F: Future<Output = Result<Answer>> + Send + 'static,
    {
        let mut entries = self.entries();
        let earlier = entries.iter().find(|entry| entry.id == id).map(Entry::state);
        if let Some(state) = earlier.clone().filter(|state| !matches!(state.outcome, Some(Err(_)))) {
            return state;
        }
        entries.retain(|entry| entry.id != id);
        entries.iter().filter(|entry| exclusive && entry.exclusive).for_each(|entry| entry.task.abort());
        let is_old = |entry: &Entry| entry.has_ended() && entry.began.elapsed() > REMEMBERED_FOR;
        while let Some(oldest) = entries.iter().position(is_old).filter(|_| entries.len() >= REMEMBERED) {
            entries.remove(oldest);
        }

        let (meter, (sender, outcome)) = (Arc::<Meter>::default(), watch::channel(None));
        let (work, name, readers) = (work(Arc::clone(&meter)), id.clone(), Arc::clone(&self.readers));
        let task = tokio::spawn(async move {
            if earlier.is_some() {
                tokio::time::sleep(PAUSE_BEFORE_RETRY).await;
            }
            let _turn = if exclusive { None } else { Some(readers.acquire().await) };
            let outcome = work.await.map_err(Failure::from);
            tracing::info!(
                id = name,
                failure = outcome.as_ref().err().map(ToString::to_string),
                "a job ended"
            );
            sender.send_replace(Some(outcome));
        });
        entries.push_back(Entry {
            id,
            exclusive,
            began: Instant::now(),
            meter,
            outcome,
            task: task.abort_handle(),
        });
        JobState::default()
    }

    /// Waits up to `patience` for the job to end.
    pub async fn state(&self, id: &str, patience: Duration) -> Option<JobState> {
        let mut entry = self.entries().iter().find(|entry| entry.id == id)?.clone();
        drop(tokio::time::timeout(patience, entry.outcome.wait_for(Option::is_some)).await);
        Some(entry.state())
    }

    pub fn idle_for(&self, time: Duration) -> bool {
        let is_past = |entry: &Entry| !entry.exclusive || (entry.has_ended() && entry.began.elapsed() > time);
        self.born.elapsed() > time && self.entries().iter().all(is_past)
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Entry {
    fn has_ended(&self) -> bool {
        self.outcome.has_changed().is_err()
    }

    fn state(&self) -> JobState {
        let cut_short = self.has_ended().then(|| Err(anyhow!("the job was cut short").into()));
        JobState { progress: self.meter.read(), outcome: self.outcome.borrow().clone().or(cut_short) }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    const LONG: Duration = Duration::from_mins(1);

    #[tokio::test]
    async fn a_job_runs_once_and_an_exclusive_one_ends_its_like() {
        let jobs = Jobs::default();
        jobs.start("reading".into(), false, |_| pending());
        jobs.start("abandoned".into(), true, |_| pending());
        jobs.start("next".into(), true, async |_| Ok(Answer::Done));
        assert_eq!(jobs.state("next", LONG).await.unwrap().outcome, Some(Ok(Answer::Done)));
        assert_eq!(jobs.start("next".into(), true, |_| pending()).outcome, Some(Ok(Answer::Done)));
        assert!(jobs.state("abandoned", LONG).await.unwrap().outcome.unwrap().is_err());
        assert_eq!(jobs.state("reading", Duration::ZERO).await.unwrap().outcome, None);
        assert_eq!(jobs.state("unheard of", LONG).await, None);
    }
}
