use anyhow::Result;
use fatwood::ndarray::Array4;
use fatwood::onnx::Graph;

use crate::steps::Turns;

/// A worker for `runtimes.py`: an ONNX file's outputs on a batch of pictures.
pub(crate) fn serve(file: &str, batch: usize, threads: usize) -> Result<()> {
    let graph = Graph::open_without_fallback(file)?.with_threads(threads);
    let pictures = Array4::from_shape_fn((batch, 3, 224, 224), |(n, c, y, x)| ((n + c + y * x) as f32).sin());
    let mut turns = Turns::new();
    loop {
        graph.predict(pictures.view())?;
        if !turns.more(|| 0.0) {
            return Ok(());
        }
    }
}
