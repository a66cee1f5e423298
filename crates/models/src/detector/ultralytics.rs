//! What the metadata of Ultralytics' exports says. Each value is Python's `str` of a number, a list or a dict.

use fatwood_images::{Framing, Sizing};
use fatwood_onnx::Graph;

use super::Decoding;
use super::file::Facts;
use crate::engine::imported::misfit;
use crate::onnx::{FORMAT, names};
use crate::{Error, ErrorKind};

/// The grey of the bars.
const FILL: u8 = 114;
const USUAL_SIDE: usize = 640;
const USUAL_STRIDE: usize = 32;

/// `None` unless the file is one of their detectors.
pub(super) fn facts(graph: &Graph) -> Result<Option<Facts>, Error> {
    let Some(names) = graph.metadata("names") else { return Ok(None) };
    let Some(decoding) = decoding(graph)? else { return Ok(None) };
    let labels = names::parse(names).filter(|labels| !labels.is_empty());
    let labels = labels.ok_or_else(|| misfit(graph, "the metadata `names` does not name classes from 0"))?;

    let declared = graph.inputs().first().and_then(|input| input.shape.as_deref());
    let (channels, size, stride) = match declared {
        Some(&[_, channels, Some(height), Some(width)]) => (channels, [height, width], None),
        _ => {
            let size = match numbers(graph, "imgsz", USUAL_SIDE)?[..] {
                [height, width] => [height, width],
                ref sides => [sides[0]; 2],
            };
            let stride = numbers(graph, "stride", USUAL_STRIDE)?.into_iter().max();
            (declared.and_then(|shape| *shape.get(1)?), size, stride)
        }
    };
    let mut framing = Framing::new(match decoding {
        Decoding::Shares => Sizing::Exact(size),
        _ => Sizing::Letterbox { size, stride: stride.filter(|_| takes_one_picture(graph)), fill: FILL },
    });
    framing.filter = None;
    if channels == Some(1) {
        framing.mean.truncate(1);
        framing.std.truncate(1);
    }
    Ok(Some(Facts { format: FORMAT, framing, decoding, labels }))
}

fn decoding(graph: &Graph) -> Result<Option<Decoding>, Error> {
    let text = |key| graph.metadata(key).unwrap_or_default();
    let output = graph.outputs()[0].shape.as_deref();
    let task = text("task");
    match task {
        "detect" => {}
        "segment" | "pose" => {
            let more = if task == "pose" { "key points" } else { "masks" };
            log::warn!("{}: only the boxes are given; `fatwood run` has the {more}", graph.path().display());
        }
        "obb" => {
            let fault = "rotated boxes are not supported; `fatwood run` gives the model's output as an array";
            return Err(Error::new(ErrorKind::Unsupported, fault).at(graph.path().display()));
        }
        // YOLOv5's own repository stores only these two keys, for its classifiers too.
        "" if !text("stride").is_empty() && output.is_some_and(|shape| shape.len() == 3) => {
            return Ok(Some(Decoding::Anchors));
        }
        _ => return Ok(None),
    }
    // Older releases have no `head` and no `end2end`.
    let is_rt_detr = |key| text(key).to_lowercase().replace('-', "").contains("rtdetr");
    let has_six_columns = matches!(output, Some([_, _, Some(6)]));
    Ok(Some(match task {
        _ if is_rt_detr(if text("head").is_empty() { "description" } else { "head" }) => Decoding::Shares,
        _ if text("end2end") == "True" || text("args").contains("'nms': True") || has_six_columns => {
            Decoding::Finished
        }
        "detect" => Decoding::Columns,
        _ => Decoding::ColumnsAndMore,
    }))
}

/// Pictures of a larger batch must all have one shape.
fn takes_one_picture(graph: &Graph) -> bool {
    let batch = graph.inputs().first().and_then(|input| input.fixed_batch());
    batch.is_none_or(|batch| batch == 1)
}

/// From `32` or `[480, 640]`. There is at least one.
fn numbers(graph: &Graph, key: &str, default: usize) -> Result<Vec<usize>, Error> {
    let Some(text) = graph.metadata(key) else { return Ok(vec![default]) };
    let parts = text.trim().trim_matches(['[', ']', '(', ')']).split(',');
    let numbers: Result<_, _> = parts.map(|part| part.trim().parse()).collect();
    numbers.map_err(|_| misfit(graph, format!("the metadata `{key}` is no list of whole numbers")))
}
