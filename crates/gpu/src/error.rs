/// Why a GPU could not be opened, or could not compile or run a graph.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no driver, or no adapter of the kind or the name that was asked for.
    NotFound,
    /// The device lacks something that the kernels need, or has computed a wrong result.
    Refused,
    /// A node has no kernel here, is beyond what its kernel can do, or has no gradient.
    Layer,
    /// The numbers do not fit the graph: a slice has the wrong length, or an index is out of range.
    Input,
    /// The device has not enough memory, or a tensor is larger than it can address.
    TooLarge,
    /// The device was lost, or its driver failed. It stays so until it is opened again.
    Lost,
}

impl Error {
    /// What went wrong, for a caller to branch on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl ErrorKind {
    pub(crate) fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

impl From<fatwood_graph::Error> for Error {
    fn from(error: fatwood_graph::Error) -> Self {
        ErrorKind::Layer.because(error.to_string())
    }
}

/// Floats as whole mebibytes, for messages.
pub(crate) fn mebibytes(floats: usize) -> usize {
    floats.div_ceil((1 << 20) / size_of::<f32>())
}
