/// The folder's format. It goes up when a reader would have to change.
pub const FORMAT: u64 = 1;

/// What the run was started with. It comes first, and makes the folder a run.
pub const RECORD: &str = "run.json";
/// A line for each step and epoch.
pub const METRICS: &str = "metrics.jsonl";
/// The weights and the trainer's state, while the run is unfinished.
pub const CHECKPOINT: &str = "checkpoint.safetensors";
/// The weights that were kept. They come last, and make the run a finished one.
pub const MODEL: &str = "model.safetensors";
/// The page that shows how it went.
pub const REPORT: &str = "report.html";
/// The model's configuration, if it takes pictures.
pub const CONFIG: &str = "config.json";
/// The samples that the run validates on.
pub const HELD_OUT: &str = "held-out.txt";
/// The whole model, if it came from an ONNX file.
pub const TUNED: &str = "model.tuned.onnx";
/// All files that have a fixed name.
pub const FILES: &[&str] = &[
    CHECKPOINT,
    MODEL,
    REPORT,
    CONFIG,
    TUNED,
    "preprocessor_config.json",
    "processor_config.json",
    HELD_OUT,
    METRICS,
    RECORD,
];

/// The folder in which a finished run waits, whole, until the one that replaces it has ended well.
pub const REPLACED: &str = "replaced";
/// The checkpoint of an unfinished run that is being replaced. Version 0.1.0 put a finished run's weights here as well.
pub const REPLACED_WEIGHTS: &str = "replaced.safetensors";

/// The file that holds the weights with which an epoch ended, while that is the best so far.
pub fn best_name(epoch: usize) -> String {
    format!("checkpoint-best-{epoch}.safetensors")
}

/// The epoch in a [`best_name`].
pub fn best_epoch(name: &str) -> Option<usize> {
    name.strip_prefix("checkpoint-best-")?.strip_suffix(".safetensors")?.parse().ok()
}
