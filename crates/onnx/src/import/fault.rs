//! Why an import stopped.

use std::fmt::Display;

use crate::error::{Error, ErrorKind};
use crate::file::Node;

pub(super) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub(crate) enum Fault {
    /// Something that the engine lacks, as a noun: "the attribute x".
    Unsupported(String),
    /// The file contradicts itself, whatever its inputs.
    Malformed(String),
    /// An operator does not fit its operands. It reads on from the operator's name.
    Misfit(String),
    /// The numbers of the graph's inputs with these names decide a shape or a setting.
    Inputs(Vec<String>),
}

pub(super) fn unsupported(what: impl Display) -> Fault {
    Fault::Unsupported(what.to_string())
}

pub(super) fn misfit(fault: impl Display) -> Fault {
    Fault::Misfit(fault.to_string())
}

/// Fails with `fault` unless `fits`.
pub(super) fn require(fits: bool, fault: impl Display) -> Result<()> {
    if fits { Ok(()) } else { Err(misfit(fault)) }
}

impl Fault {
    /// Names the operator.
    pub(super) fn within(self, node: &Node) -> Self {
        let Node { operator, name, .. } = node;
        match self {
            Self::Unsupported(what) => Self::Unsupported(format!("the operator {operator} with {what}")),
            Self::Misfit(fault) if name.is_empty() => Self::Misfit(format!("a node of {operator} {fault}")),
            Self::Misfit(fault) => Self::Misfit(format!("the {operator} `{name}` {fault}")),
            other => other,
        }
    }
}

impl From<fatwood_graph::Error> for Fault {
    fn from(error: fatwood_graph::Error) -> Self {
        misfit(error.fault())
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unsupported(what) => {
                Self::new(ErrorKind::Unsupported, format_args!("fatwood's engine lacks {what}"))
            }
            Fault::Malformed(fault) => Self::new(ErrorKind::Malformed, fault),
            Fault::Misfit(fault) => Self::new(ErrorKind::Run, fault),
            Fault::Inputs(names) => Self::new(
                ErrorKind::Unsupported,
                format_args!("a shape follows from the numbers in {}", names.join(", ")),
            ),
        }
    }
}
