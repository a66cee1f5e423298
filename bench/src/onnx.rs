use anyhow::Result;
use fatwood::ndarray::Array4;
use fatwood::onnx::Graph;

use crate::timing::seconds_per_call;

/// Seconds for an ONNX file's outputs on one picture.
pub(crate) fn picture(file: &str, threads: usize) -> Result<f64> {
    let (graph, picture) = (Graph::open(file)?.with_threads(threads), Array4::<f32>::ones((1, 3, 224, 224)));
    seconds_per_call(3, || Ok(graph.predict(picture.view())?))
}
