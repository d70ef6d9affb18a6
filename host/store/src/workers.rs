//! Threads that do the store's work, so that async tasks only wait for it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use futures::channel::oneshot;
use parking_lot::Mutex;

use crate::{Error, Result};

type Job = Box<dyn FnOnce() + Send>;

/// With one thread, jobs run in the order that they were queued. Dropping it waits for those that are left.
pub(crate) struct Workers {
    queue: Option<mpsc::Sender<Job>>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn start(name: &str, count: usize) -> Result<Self> {
        let (queue, jobs) = mpsc::channel::<Job>();
        let jobs = Arc::new(Mutex::new(jobs));
        let mut threads = Vec::new();
        for _ in 0..count {
            let jobs = jobs.clone();
            let thread = thread::Builder::new().name(name.into()).spawn(move || work(&jobs));
            threads.push(thread.map_err(|error| Error::Database(format!("cannot start a thread: {error}")))?);
        }
        Ok(Self { queue: Some(queue), threads })
    }

    /// Queues `job` at once. It runs even if the future is dropped, and its panic becomes that of whoever waits.
    ///
    /// The future needs no Tokio runtime, so a synchronous caller may block on it.
    pub fn run<T, F>(&self, job: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        let (sender, result) = oneshot::channel();
        if let Some(queue) = &self.queue {
            // If the threads are gone, the dropped sender tells the caller.
            let _ = queue.send(Box::new(move || {
                let _ = sender.send(catch_unwind(AssertUnwindSafe(job)));
            }));
        }
        async move {
            match result.await {
                Ok(Ok(result)) => result,
                Ok(Err(panic)) => resume_unwind(panic),
                Err(oneshot::Canceled) => Err(Error::Database("its thread has ended".into())),
            }
        }
    }

    /// As [`Self::run`], for a caller that cannot await.
    pub fn wait_for<T: Send + 'static>(&self, job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let (sender, result) = mpsc::channel();
        drop(self.run(move || Ok(sender.send(job()).is_ok())));
        result.recv().unwrap_or_else(|_| Err(Error::Database("its thread has ended".into())))
    }
}

fn work(jobs: &Mutex<mpsc::Receiver<Job>>) {
    loop {
        let Ok(job) = jobs.lock().recv() else { return };
        job();
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.queue = None;
        for worker in self.threads.drain(..) {
            // A job may hold the last handle on the store, and a thread cannot wait for itself.
            if worker.thread().id() != thread::current().id() {
                let _ = worker.join();
            }
        }
    }
}
