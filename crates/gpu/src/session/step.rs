//! A whole step of training in one submission.

use fatwood_param_memory::Memory;
use fatwood_trainer::device::{Delivery, Outcome, Stepping, Term, Work};

use super::submission::check_len;
use super::{Outputs, Session};
use crate::code::Stage;
use crate::error::{Error, ErrorKind};
use crate::kernels::{loss, status, update};
use crate::program::Program;
use crate::slot::ARRAYS;

impl Session {
    /// Learns from a batch, steps the weights, or does one after the other. Nothing comes back but the outcome and the
    /// `outputs`, which a lesson gives as a forward pass does.
    ///
    /// The loss is that of the graph's first output. If that or a clipped gradient is not finite, nothing is stepped.
    pub fn step<'a>(
        &mut self,
        program: &Program,
        memory: &mut Memory,
        state: &[f32],
        inputs: impl Fn(usize) -> &'a [f32],
        Work { lesson, mut stepping, bytes }: Work<'_>,
        outputs: &mut Outputs,
    ) -> Result<Outcome, Error> {
        let code = &program.0;
        let training = code
            .training
            .as_ref()
            .ok_or_else(|| ErrorKind::Input.because("the program is not for training"))?;
        self.send_rows(code, memory)?;
        let mut table = std::mem::take(&mut self.table);
        table.clear();
        if let Some(Stepping { clip, rules, histories, .. }) = &stepping {
            let params = code.graph.params().len();
            check_len("its parameters' rules", rules.len(), params)?;
            check_len("its parameters' histories", histories.len(), params)?;
            if histories.iter().any(|history| history.arrays.len() > ARRAYS) {
                return Err(
                    ErrorKind::Input.because(format!("an optimizer can have {ARRAYS} arrays on a GPU"))
                );
            }
            self.rows.send_arrays(&self.gpu, &code.rows, histories)?;
            table.extend(update::header(*clip));
            table.extend(rules.iter().flat_map(|rule| update::settings(rule.as_ref())));
        }

        let unpacks = lesson.is_some() && bytes.is_some();
        let mut submission = self.begin(code)?;
        if let Some(lesson) = lesson {
            submission.send_state(state, lesson.seed)?;
            match bytes {
                Some(Delivery { parcel, next }) => submission.send_bytes(&parcel, next)?,
                None => submission.send_inputs(inputs)?,
            }
            submission.send(training.loss.targets, "its targets", || lesson.targets)?;
            let settings = loss::settings(lesson.formula, lesson.share);
            submission.send(training.loss.settings, "its loss", || &settings)?;
            let kept = [lesson.kept];
            submission.send(training.kept, "its earlier gradient", || &kept)?;
            for port in &code.graph.inputs()[code.inputs + 1..] {
                submission.clear(code.slots[port.value.index()], code.graph[port.value].size());
            }
        }
        if stepping.is_some() {
            submission.send(training.table, "its update", || &table)?;
        }
        let stages = [
            (Stage::Keep, lesson.is_some_and(|lesson| lesson.kept != 1.0)),
            (Stage::Unpack, unpacks),
            (Stage::Forward, lesson.is_some()),
            (Stage::Softmax, lesson.is_some_and(|lesson| lesson.formula.term == Term::CrossEntropy)),
            (Stage::Loss, lesson.is_some()),
            (Stage::Backward, lesson.is_some()),
            (Stage::Norm, stepping.as_ref().is_some_and(|stepping| stepping.clip.is_some())),
            (Stage::Update, stepping.is_some()),
        ];

        // Noted first, since the device may have changed the rows even if it fails.
        let [weights, gradient] = memory.mirrors_mut();
        gradient.outdate();
        if let Some(stepping) = &mut stepping {
            weights.outdate();
            stepping
                .histories
                .iter_mut()
                .flat_map(|history| &mut history.arrays)
                .for_each(|array| array.outdate());
        }
        let report =
            submission.run(stages.into_iter().filter_map(|(stage, runs)| runs.then_some(stage)), outputs)?;
        self.table = table;

        let has_stepped = report[status::STEPPED] != 0.0;
        if let Some(Stepping { rules, .. }) = stepping.filter(|_| has_stepped) {
            // What this program has prepared stays good if it follows from no weight that was stepped.
            let spares_frozen =
                code.graph.params().iter().zip(rules).all(|(param, rule)| param.trains || rule.is_none());
            let prepared = &mut self.bound[0].prepared;
            let is_good = spares_frozen && *prepared == Some(self.rows.version);
            self.rows.version += 1;
            *prepared = is_good.then_some(self.rows.version);
        }
        Ok(Outcome { loss: report[status::LOSS].into(), norm: report[status::NORM].into(), has_stepped })
    }
}
