//! The crate through its public interface, on inputs that the tests make.

mod arrays;
#[cfg(feature = "video")]
mod cuts;
mod folders;
#[cfg(feature = "video")]
mod heif;
#[cfg(feature = "video")]
mod looks;
#[cfg(feature = "motion")]
mod motion;
mod photos;
#[cfg(feature = "video")]
mod short_clips;
mod support;
#[cfg(feature = "video")]
mod video_faults;
#[cfg(feature = "video")]
mod videos;
