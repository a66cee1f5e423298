use std::fmt;
use std::time::Duration;

/// Where a network's time went. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The samples that went through the network.
    pub samples: u64,
    /// In the order that they run.
    pub steps: Vec<StepProfile>,
}

/// The totals of one layer, with the neighbours that are fused into it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StepProfile {
    /// The start of its parameters' keys; empty if it has none.
    pub name: String,
    /// What it does, in words for people, such as `conv+add+relu`.
    pub kind: String,
    /// Time in forward passes, with that for rearranging weights.
    pub forward: Duration,
    /// Time in backward passes.
    pub backward: Duration,
    /// Time in which the optimizer stepped its parameters during backward passes.
    pub update: Duration,
    /// Multiplications and additions in forward passes' products. Convolutions count as direct ones.
    pub forward_operations: f64,
    /// The same for backward passes.
    pub backward_operations: f64,
}

impl Profile {
    fn total(&self) -> StepProfile {
        let mut total = StepProfile { name: "total".into(), ..StepProfile::default() };
        for step in &self.steps {
            total.forward += step.forward;
            total.backward += step.backward;
            total.update += step.update;
            total.forward_operations += step.forward_operations;
            total.backward_operations += step.backward_operations;
        }
        total
    }
}

impl StepProfile {
    fn seconds(&self) -> f64 {
        (self.forward + self.backward + self.update).as_secs_f64()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.total();
        let rows = || self.steps.iter().chain([&total]);
        let names = rows().map(|step| step.name.chars().count()).max().unwrap_or(0);
        let kinds = rows().map(|step| step.kind.len()).max().unwrap_or(0);
        let columns = if total.backward.is_zero() { 3 } else { 6 };
        let line = |f: &mut fmt::Formatter<'_>, [name, kind]: [&str; 2], cells: [String; 6]| {
            write!(f, "\n{name:names$}  {kind:kinds$}")?;
            cells[..columns].iter().try_for_each(|cell| write!(f, " {cell:>9}"))
        };
        write!(f, "Microseconds for each of {} samples", self.samples)?;
        line(
            f,
            ["layer", ""],
            ["share", "forward", "GFLOP/s", "backward", "GFLOP/s", "update"].map(String::from),
        )?;
        let time = |time: Duration| format!("{:.2}", 1e6 * time.as_secs_f64() / self.samples.max(1) as f64);
        let rate = |operations: f64, time: Duration| match operations > 0.0 {
            true => format!("{:.0}", operations / time.as_secs_f64() / 1e9),
            false => String::new(),
        };
        rows().try_for_each(|step| {
            let cells = [
                format!("{:.1}%", 100.0 * step.seconds() / total.seconds().max(f64::MIN_POSITIVE)),
                time(step.forward),
                rate(step.forward_operations, step.forward),
                time(step.backward),
                rate(step.backward_operations, step.backward),
                time(step.update),
            ];
            line(f, [&step.name, &step.kind], cells)
        })
    }
}
