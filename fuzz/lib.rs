//! Each function hands bytes to a parser as a file, the way users do. Any error is fine; a panic, a hang or 2 GiB of
//! memory is a finding.

use std::path::PathBuf;
use std::sync::LazyLock;

use fatwood_datasets::{Loader, Split, load, read_idx};
use fatwood_images::Decoder;
use fatwood_video_io::{ReadOptions, Reader, read_tracks};
use fatwood_weights::Weights;

/// Larger results are lawful, and only slow.
const MOST_VALUES: usize = 1 << 20;

fn file(name: &str, bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

fn weights(path: PathBuf) {
    let Ok(weights) = Weights::open(path) else { return };
    for (_, tensor) in weights.iter().take(64).filter(|(_, tensor)| tensor.len() <= MOST_VALUES) {
        _ = tensor.read_f32_into(&mut vec![0.0; tensor.len()]);
    }
}

fn first_frame(path: PathBuf) {
    _ = Reader::open_with(path, &ReadOptions::new().resolution([4, 4]))
        .and_then(|mut reader| reader.read::<u8>([0]));
}

pub fn pth(bytes: &[u8]) {
    weights(file("model.pth", bytes));
}

pub fn safetensors(bytes: &[u8]) {
    weights(file("model.safetensors", bytes));
}

pub fn sentencepiece(bytes: &[u8]) {
    file("config.json", include_bytes!("../tests/fixtures/words/siglip/config.json"));
    file("model.safetensors", include_bytes!("../tests/fixtures/words/siglip/model.safetensors"));
    file("preprocessor_config.json", b"{}");
    let model = fatwood_models::TextEmbedder::open(file("spiece.model", bytes).parent().unwrap());
    _ = model.and_then(|model| model.tokens("A ﬁne cafe\u{301} </s> 犬"));
}

pub fn idx(bytes: &[u8]) {
    _ = read_idx(file("images", bytes));
}

pub fn npz(bytes: &[u8]) {
    _ = load(file("data.npz", bytes), Split::Train);
}

pub fn csv(bytes: &[u8]) {
    file("a.png", b"");
    let table = file("data.csv", bytes);
    _ = Loader::new().open(&table);
    _ = Loader::new().multi_label(true).open(&table);
}

/// The first byte chooses the file: COCO's, VOC's, a picture's rows, or `data.yaml`.
pub fn boxes(bytes: &[u8]) {
    const PICTURE: &[u8] = b"P5 2 2 255 abcd";
    let Some((choice, bytes)) = bytes.split_first() else { return };
    let folder = tempfile::tempdir().unwrap();
    let name = ["a.json", "a.xml", "a.txt", "data.yaml"][usize::from(choice % 4)];
    for (name, bytes) in [("a.pgm", PICTURE), ("a.txt", b"0 .5 .5 .5 .5"), (name, bytes)] {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    // A `data.yaml` may name any folder of the machine.
    if !bytes.contains(&b'/') && !bytes.contains(&b'\\') && !bytes.windows(2).any(|pair| pair == b"..")
        || choice % 4 != 3
    {
        _ = Loader::new().boxes(true).skip_bad(choice & 4 == 0).open(folder.path());
    }
}

pub fn cifar(bytes: &[u8]) {
    _ = load(file("cifar.tar", bytes), Split::Test);
}

/// A zero byte parts `hubconf.py` from a module that it may import.
pub fn hubconf(bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == 0);
    let [path, _] = ["hubconf.py", "nets.py"].map(|name| file(name, parts.next().unwrap_or_default()));
    _ = fatwood_hub::Hub::new().offline(true).list(path.parent().unwrap());
}

pub fn npy(bytes: &[u8]) {
    let path = file("array.npy", bytes);
    _ = read_tracks::<f32>(&path);
    first_frame(path);
}

pub fn image(bytes: &[u8]) {
    _ = Decoder::new().max_pixels(MOST_VALUES).decode(bytes);
}

/// The body of a request under `/v2`. A zero byte parts its JSON from its tensors.
pub fn inference(bytes: &[u8]) {
    fatwood_serve::internal::is_inference_request(bytes);
}

pub fn video(bytes: &[u8]) {
    first_frame(file("clip.mp4", bytes));
}

pub fn onnx(bytes: &[u8]) {
    const MAX_VALUES: usize = 1 << 12;
    let Ok(graph) = fatwood_onnx::Graph::open_without_fallback(file("model.onnx", bytes)) else { return };
    // The importer works when the inputs come. Free axes get a length of 2.
    let ones = |port: &fatwood_onnx::Port| {
        let shape: Vec<_> = port.shape.iter().flatten().map(|len| len.unwrap_or(2)).collect();
        let count = shape.iter().try_fold(1_usize, |count, &len| count.checked_mul(len.max(1)))?;
        (count <= MAX_VALUES).then(|| fatwood_onnx::ndarray::ArrayD::<f32>::ones(shape))
    };
    if let Some(inputs) = graph.inputs().iter().map(ones).collect::<Option<Vec<_>>>() {
        _ = graph.with_threads(1).run(inputs);
    }
}
