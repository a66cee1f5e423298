//! `torch.hub.load`: natively where the entry allows it, and else through ONNX.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fatwood_hub::Hub;
#[cfg(feature = "onnx")]
use fatwood_onnx::Graph;
use serde_json::Value;

use crate::Classifier;
use crate::error::{Error, ErrorKind};
use crate::torchvision::Native;

/// The side of the pictures that a graph takes, unless it is told another shape.
const DEFAULT_SIDE: usize = 224;

/// Starts what `torch.hub.load(repo, entry, *args, **kwargs)` does. `repo` is `owner/name[:ref]` or a local folder.
///
/// `pytorch/vision`'s `resnet18` to `resnet152`, MobileNets, EfficientNets and ConvNeXts run natively and can be
/// trained. The repository is not even downloaded for them.
///
/// ```no_run
/// let mut model = fatwood_models::load("pytorch/vision", "resnet50").weights("DEFAULT").build()?;
/// println!("{}", model.label_file("cat.jpg")?.top(1)[0].label);
/// # Ok::<(), fatwood_models::Error>(())
/// ```
///
/// Any other entry [trains as an ONNX file](Classifier::into_trainable), and needs the feature `onnx` and your [trust](Load::trust_repo): your Python
/// runs it once and exports it to the cache, from where it runs with no Python.
pub fn load(repo: impl AsRef<Path>, entry: impl Into<String>) -> Load {
    Load {
        repo: repo.as_ref().into(),
        entry: entry.into(),
        args: Vec::new(),
        kwargs: BTreeMap::new(),
        input_shapes: Vec::new(),
        trusted: false,
        file: None,
        seed: None,
        hub: Hub::new(),
    }
}

/// The arguments of a [`load`]. Those for the entry are JSON values, which Python gets as `None`, booleans, numbers,
/// strings, lists and dicts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Load {
    repo: PathBuf,
    entry: String,
    args: Vec<Value>,
    kwargs: BTreeMap<String, Value>,
    input_shapes: Vec<Vec<usize>>,
    #[cfg_attr(not(feature = "onnx"), expect(dead_code, reason = "only an export runs code"))]
    trusted: bool,
    file: Option<PathBuf>,
    seed: Option<u64>,
    hub: Hub,
}

impl Load {
    /// Adds a positional argument.
    pub fn arg(mut self, value: impl Into<Value>) -> Self {
        self.args.push(value.into());
        self
    }

    /// Sets a keyword argument.
    pub fn kwarg(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.kwargs.insert(name.into(), value.into());
        self
    }

    /// Sets the keyword `weights`, with which torchvision takes published weights and their preprocessing: `DEFAULT`,
    /// `IMAGENET1K_V1` and so on. Without it, torchvision's networks start from random weights.
    pub fn weights(self, version: &str) -> Self {
        self.kwarg("weights", version)
    }

    /// Sets the keyword `num_classes`. If a native entry's weights have another number, its last layer starts from
    /// random values and the rest is loaded, ready for fine-tuning.
    pub fn num_classes(self, classes: usize) -> Self {
        self.kwarg("num_classes", classes)
    }

    /// Reads a native entry's weights from a `.pth` or safetensors file instead of downloading them. The preprocessing
    /// is that of [`Load::weights`], or else of `IMAGENET1K_V1`.
    pub fn weights_file(self, path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()), ..self }
    }

    /// Draws any random weights of a native entry from this seed, instead of 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Adds an `f32` input of the model, in place of the default one of 1,3,224,224. Only the first axis, the batch,
    /// may have another length later.
    pub fn input_shape(mut self, shape: impl Into<Vec<usize>>) -> Self {
        self.input_shapes.push(shape.into());
        self
    }

    /// Lets the repository's code run, with all the rights of this process. A repository in PyTorch's `trusted_list`,
    /// and an export that is already cached, do not need this.
    pub fn trust_repo(self, trusted: bool) -> Self {
        Self { trusted, ..self }
    }

    /// Uses this hub's cache, Python and progress callback.
    pub fn hub(self, hub: Hub) -> Self {
        Self { hub, ..self }
    }

    /// The model as a classifier of pictures.
    ///
    /// Preprocessing is never guessed, and is known only for the published weights of torchvision's and timm's own
    /// entries. For others, pass the result of `graph` to `Classifier::from_graph`.
    pub fn build(self) -> Result<Classifier, Error> {
        // A classifier sees pictures at its weights' own size.
        let is_own_size =
            |native: &Native| self.input_shapes.iter().all(|shape| shape[3] == native.image_size());
        match self.native().filter(is_own_size) {
            Some(native) => native.build(&self.hub),
            #[cfg(feature = "onnx")]
            None => self.graph()?.try_into(),
            #[cfg(not(feature = "onnx"))]
            None => Err(self.not_native("it needs the feature `onnx`")),
        }
    }

    /// The model as a graph that takes and gives arrays. Its [path](Graph::path) is a file in the cache.
    ///
    /// ```no_run
    /// let segmenter = fatwood_models::load("pytorch/vision", "lraspp_mobilenet_v3_large")
    ///     .weights("DEFAULT")
    ///     .input_shape([1, 3, 520, 520])
    ///     .trust_repo(true)
    ///     .graph()?;
    /// let scores = segmenter.predict(ndarray::Array4::zeros((2, 3, 520, 520)).view())?;
    /// assert_eq!(scores.shape(), [2, 21, 520, 520]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "onnx")]
    pub fn graph(self) -> Result<Graph, Error> {
        use fatwood_hub::Call;

        if let Some(native) = self.native() {
            let side = self.input_shapes.first().map_or(DEFAULT_SIDE, |shape| shape[3]);
            return Ok(Graph::open(native.export(&self.hub, side)?)?);
        }
        if self.file.is_some() || self.seed.is_some() {
            return Err(self.not_native("it takes no `weights_file` or `seed`"));
        }
        let call = Call::new(&self.repo, &self.entry).trust_repo(self.trusted);
        let call = self.args.into_iter().fold(call, Call::arg);
        let call = self.kwargs.into_iter().fold(call, |call, (name, value)| call.kwarg(name, value));
        let call = self.input_shapes.into_iter().fold(call, Call::input_shape);
        Ok(Graph::open(self.hub.export(&call, crate::onnx::agrees)?)?)
    }

    /// The native form of this call, if it has one.
    fn native(&self) -> Option<Native<'_>> {
        let native = Native::new(&self.repo, &self.entry, &self.kwargs)?;
        let native = Native { file: self.file.as_deref(), seed: self.seed.unwrap_or(0), ..native };
        let side = native.image_size();
        let takes = |side: usize| self.input_shapes == [[1, 3, side, side]];
        let usual_input = self.input_shapes.is_empty() || takes(DEFAULT_SIDE) || takes(side);
        (self.args.is_empty() && usual_input).then_some(native)
    }

    fn not_native(&self, consequence: &str) -> Error {
        let entry = &self.entry;
        let repo = self.repo.display();
        let native = Native::entries();
        let fault =
            format!("this call of `{entry}` of {repo} is not native, so {consequence}; {native} are native");
        Error::new(ErrorKind::Unsupported, fault)
    }
}
