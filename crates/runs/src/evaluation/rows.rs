//! A row for each sample.

use std::io::{self, Write};

use fatwood_files::csv_row;

use super::Evaluation;

/// Up to so many classes, each has a column for its probability.
const MAX_COLUMNS: usize = 200;

/// One picture or clip of an [`Evaluation`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// Its file, or its place in the data.
    pub name: String,
    /// Its class, or all its labels.
    pub labels: Vec<usize>,
    /// What the model gave it.
    pub guesses: Vec<usize>,
    /// The probability of the likeliest class.
    pub prob: f32,
    /// Its [loss](fatwood_models::Problem::loss).
    pub loss: f64,
}

impl Evaluation {
    /// Writes the [`rows`](Self::rows) as CSV that is safe to open in a spreadsheet: `input`, `label`, `guess`, `right`,
    /// `prob`, `loss`, `suspect` and, for up to 200 classes, `prob_CLASS`. A `;` parts several labels.
    ///
    /// A detector has a row for each box: `input`, `label`, `verdict` (`hit`, `false alarm` or `miss`), `prob` and its edges.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_csv(&self, mut out: impl Write) -> io::Result<()> {
        if let Some(boxes) = &self.boxes {
            return boxes.write_csv(out);
        }
        let probabilities = self.probabilities().filter(|_| self.classes.len() <= MAX_COLUMNS);
        let fixed = ["input", "label", "guess", "right", "prob", "loss", "suspect"].map(String::from);
        let columns = self.classes.iter().filter(|_| probabilities.is_some());
        let header = fixed.into_iter().chain(columns.map(|class| format!("prob_{}", class.name)));
        out.write_all(csv_row(header).as_bytes())?;

        let names = |classes: &[usize]| {
            classes.iter().map(|&class| self.classes[class].name.as_str()).collect::<Vec<_>>().join(";")
        };
        let bit = |is_set: bool| u8::from(is_set).to_string();
        let suspects: std::collections::HashSet<_> =
            self.suspects.iter().map(|suspect| &suspect.name).collect();
        for (index, row) in self.rows.iter().enumerate() {
            let cells = [
                row.name.clone(),
                names(&row.labels),
                names(&row.guesses),
                bit(row.labels == row.guesses),
                row.prob.to_string(),
                (row.loss.abs() as f32).to_string(),
                bit(suspects.contains(&row.name)),
            ];
            let each = probabilities.iter().flat_map(|all| all.row(index)).map(f32::to_string);
            out.write_all(csv_row(cells.into_iter().chain(each)).as_bytes())?;
        }
        Ok(())
    }
}
