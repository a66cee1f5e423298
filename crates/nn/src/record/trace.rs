/// What went through one layer of a list while it was recorded.
#[derive(Clone, Debug)]
pub(crate) struct Traced {
    /// The shape of a sample that it took.
    pub input: Vec<usize>,
    /// The shape of a sample that it gave.
    pub output: Vec<usize>,
    /// Whether any of its parameters trains.
    pub trains: bool,
    /// For a residual, its main branch and its shortcut.
    pub branches: Vec<Vec<Traced>>,
}
