//! The time that each node takes.

use std::time::{Duration, Instant};

use super::Session;
use crate::code::Stage;
use crate::device::Dispatch;
use crate::error::Error;

/// A node is repeated until a submission takes so long that its own cost does not count.
const LONG: Duration = Duration::from_millis(20);

impl Session {
    /// The index and the time of each node of the program whose passes it has just run. That leaves the activations and
    /// the gradient meaningless.
    pub(crate) fn time_nodes(mut self) -> Result<Vec<(usize, Duration)>, Error> {
        let mut times = Vec::new();
        for stage in [Stage::Forward, Stage::Backward] {
            // The first backward pass makes the gradient's row, which unbinds the forward pass.
            self.bound[0].bind(stage, &self.pages, &self.rows)?;
            let bound = &self.bound[0];
            let launches = bound.code.launches.iter().filter(|launch| launch.stage == stage);
            let nodes: Vec<_> = launches.map(|launch| launch.node).collect();
            let mut dispatches = bound.dispatches(stage);
            for run in nodes.chunk_by(PartialEq::eq) {
                let time = self.time(dispatches.split_off(..run.len()).expect("each launch is bound"))?;
                times.extend(run[0].map(|node| (node, time)));
            }
        }
        Ok(times)
    }

    fn time(&self, dispatches: &[Dispatch]) -> Result<Duration, Error> {
        let mut repeats = 1;
        loop {
            let mut encoder = self.gpu.encoder();
            let mut pass = encoder.begin_compute_pass(&Default::default());
            (0..repeats).flat_map(|_| dispatches).for_each(|dispatch| dispatch.encode(&mut pass));
            drop(pass);
            let began = Instant::now();
            self.gpu.submit(encoder, &[], &[])?;
            if began.elapsed() >= LONG || repeats >= 1024 {
                return Ok(began.elapsed() / repeats);
            }
            repeats *= 4;
        }
    }
}
