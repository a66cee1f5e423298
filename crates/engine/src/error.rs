/// Why a graph could not be compiled or run.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Cause);

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A node is beyond what its kernel can do, or has no gradient.
    Layer,
    /// The numbers do not fit the graph: a slice has the wrong length, or an index is out of range.
    Input,
    /// There is not enough memory.
    TooLarge,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Graph(fatwood_graph::Error),
    #[error("layer `{name}` {fault}")]
    Layer { name: String, fault: String },
    #[error("{0}")]
    Input(String),
    #[error("there is not enough memory for {0}")]
    TooLarge(String),
}

impl Error {
    /// What went wrong, for a caller to branch on.
    pub fn kind(&self) -> ErrorKind {
        match self.0 {
            Cause::Graph(_) | Cause::Layer { .. } => ErrorKind::Layer,
            Cause::Input(_) => ErrorKind::Input,
            Cause::TooLarge(_) => ErrorKind::TooLarge,
        }
    }
}

impl From<fatwood_graph::Error> for Error {
    fn from(error: fatwood_graph::Error) -> Self {
        Cause::Graph(error).into()
    }
}
