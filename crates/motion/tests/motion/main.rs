//! Motion that is known by construction.

mod boxes;
mod flow;
mod points;
mod scenes;
