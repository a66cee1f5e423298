//! Motion that is known by construction.

mod boxes;
