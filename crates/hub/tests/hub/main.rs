//! The crate as its users meet it, against servers that the tests start on loopback.

mod checkpoints;
mod hf;
mod hf_service;
mod hubconf;
mod python;
mod repos;
mod support;
