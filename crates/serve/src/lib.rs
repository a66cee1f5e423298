//! Serves a fatwood model over HTTP.
