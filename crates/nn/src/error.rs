use std::path::PathBuf;

/// Why a network could not be built, run, loaded or saved. The message names the layer or tensor.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Cause);

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A layer has an impossible setting, or does not fit its input.
    Layer,
    /// The inputs or the output's gradient have the wrong shape, or a backward pass has no forward pass.
    Input,
    /// The tensors of a file, or of another network, are missing, extra or misshapen.
    Mismatch,
    /// A file could not be read or written.
    File,
    /// There is not enough memory.
    TooLarge,
    /// There is no GPU that can be used, or it was lost.
    Device,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("layer `{name}` {fault}")]
    Layer { name: String, fault: String },
    #[error("the network has no linear layer to replace")]
    NoHead,
    #[error("{key} is {given:?}, but the model needs {own:?}")]
    Shapes { key: String, given: Vec<usize>, own: Vec<usize> },
    #[error("{0}")]
    OtherLayers(String),
    #[error("{0}")]
    Input(String),
    #[error("{}: {fault}", path.display())]
    Mismatch { path: PathBuf, fault: String },
    #[error(transparent)]
    File(#[from] fatwood_weights::Error),
    #[error("there is not enough memory for {0}")]
    TooLarge(String),
    #[error(transparent)]
    Engine(fatwood_engine::Error),
    #[error("{1}")]
    Device(ErrorKind, String),
}

impl From<fatwood_graph::Error> for Error {
    fn from(error: fatwood_graph::Error) -> Self {
        Cause::Layer { name: error.layer().into(), fault: error.fault().into() }.into()
    }
}

impl From<fatwood_engine::Error> for Error {
    fn from(error: fatwood_engine::Error) -> Self {
        Cause::Engine(error).into()
    }
}

impl Error {
    /// What went wrong, for a caller to branch on.
    pub fn kind(&self) -> ErrorKind {
        match &self.0 {
            Cause::Layer { .. } | Cause::NoHead => ErrorKind::Layer,
            Cause::Input(_) => ErrorKind::Input,
            Cause::Mismatch { .. } | Cause::Shapes { .. } | Cause::OtherLayers(_) => ErrorKind::Mismatch,
            Cause::File(_) => ErrorKind::File,
            Cause::TooLarge(_) => ErrorKind::TooLarge,
            Cause::Device(kind, _) => *kind,
            Cause::Engine(error) => match error.kind() {
                fatwood_engine::ErrorKind::Input => ErrorKind::Input,
                fatwood_engine::ErrorKind::TooLarge => ErrorKind::TooLarge,
                _ => ErrorKind::Layer,
            },
        }
    }
}
