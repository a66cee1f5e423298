//! Runs a fatwood graph on a GPU, forward and backward.
