/// Why a node could not be added, differentiated or interpreted.
#[derive(Debug, thiserror::Error)]
#[error("layer `{layer}` {fault}")]
pub struct Error {
    kind: ErrorKind,
    layer: String,
    fault: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An operation has an impossible setting, or does not fit its operands.
    Node,
    /// The interpreter got arrays that do not fit the graph.
    Input,
}

impl Error {
    /// What went wrong, for a caller to branch on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The [name](crate::Source::name) of the layer that failed.
    pub fn layer(&self) -> &str {
        &self.layer
    }

    /// The rest of the message, which reads on from the layer's name.
    pub fn fault(&self) -> &str {
        &self.fault
    }

    pub(crate) fn new(kind: ErrorKind, layer: &str, fault: impl Into<String>) -> Self {
        Self { kind, layer: layer.into(), fault: fault.into() }
    }
}
