//! The crate as its users see it. `tests/fixtures/make.py` has PyTorch write the fixtures.

mod damaged;
mod pickles;
mod properties;
mod pytorch;
mod saving;
mod shards;
mod support;
