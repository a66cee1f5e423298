//! The trainer's tests. `fixtures/make.py` made PyTorch's numbers.

mod callbacks;
mod contract;
mod feeding;
mod heads;
mod pytorch;
mod resume;
mod rituals;
mod support;
mod timm;
#[cfg(not(feature = "mpi"))]
mod without_mpi;
