//! The way of a whole request: through the queue, to a thread that decodes it, and on to the [`Batcher`].

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;
use std::{io, thread};

use tokio::sync::{Semaphore, oneshot};

use crate::batcher::{Batcher, Job, Reply};
use crate::body::Room;
use crate::metrics::Metrics;
use crate::model::{Model, Work};
use crate::refusal::{Answer, Refusal, contain};

/// Makes a request's bytes ready for the network.
type Decode = Box<dyn FnOnce(&mut Room) -> Result<Work, Refusal> + Send>;

/// Its threads end when it is dropped.
#[derive(Debug)]
pub(crate) struct Pipeline {
    max_queue: usize,
    queue: Arc<Semaphore>,
    decoders: Sender<(Decode, Reply)>,
    batcher: Arc<Batcher>,
}

impl Pipeline {
    pub(crate) fn start(model: &Arc<Model>, max_queue: usize, metrics: &Arc<Metrics>) -> io::Result<Self> {
        let (decoders, requests) = channel();
        let requests = Arc::new(Mutex::new(requests));
        let batcher = Arc::new(Batcher::new(Arc::clone(model), Arc::clone(metrics)));
        let pipeline = Self { max_queue, queue: Semaphore::new(max_queue).into(), decoders, batcher };
        for worker in 0..model.workers() {
            let batcher = Arc::clone(&pipeline.batcher);
            thread::Builder::new().name("fatwood-batches".into()).spawn(move || batcher.work(worker))?;
        }
        for _ in 0..model.decoders() {
            let requests = Arc::clone(&requests);
            let batcher = Arc::clone(&pipeline.batcher);
            let metrics = Arc::clone(metrics);
            let work = move || decode_all(&requests, &batcher, &metrics);
            thread::Builder::new().name("fatwood-decoder".into()).spawn(work)?;
        }
        Ok(pipeline)
    }

    /// How many requests are waiting or running.
    pub(crate) fn queued(&self) -> usize {
        self.max_queue - self.queue.available_permits()
    }

    /// If this future is dropped, as when the client leaves, the work that has not begun is skipped.
    pub(crate) async fn answer(
        &self,
        room: Room,
        decode: impl FnOnce(&mut Room) -> Result<Work, Refusal> + Send + 'static,
    ) -> Answer {
        let full = |_| Refusal::busy(format_args!("its queue of {} requests is full", self.max_queue));
        let place = Arc::clone(&self.queue).try_acquire_owned().map_err(full)?;
        let turn = self.batcher.turn().await;
        let (sender, answer) = oneshot::channel();
        // If nobody takes it, the answer's sender is dropped.
        _ = self.decoders.send((Box::new(decode), Reply::new(sender, room, [place, turn])));
        answer.await.unwrap_or_else(|_| Err(Refusal::internal("the server lost this request")))
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.batcher.close();
    }
}

fn decode_all(requests: &Mutex<Receiver<(Decode, Reply)>>, batcher: &Batcher, metrics: &Metrics) {
    let next = || requests.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
    for (decode, mut reply) in std::iter::from_fn(next).filter(|(_, reply)| reply.is_awaited()) {
        let began = Instant::now();
        let work = contain(|| decode(&mut reply.room));
        let time = began.elapsed();
        match work {
            Ok(work) => batcher.push(Job { work, reply }),
            Err(refusal) => reply.send(Err(refusal)),
        }
        metrics.decode_seconds.observe(time.as_secs_f64());
    }
}
