//! The messages of the Open Inference Protocol (KServe's version 2) over HTTP, with Triton's binary tensor extension.

mod data;
mod datatype;
mod request;
mod response;
#[cfg(test)]
mod tests;

use axum::http::HeaderMap;
use fatwood_models::Port;
use serde_json::{Value as Json, json};

use self::datatype::Datatype;
pub(crate) use self::request::Inference;
use crate::refusal::Refusal;

/// A model has this one version.
const VERSION: &str = "1";
/// The header that says where a body's JSON ends and its tensors' bytes begin.
const JSON_LENGTH: &str = "Inference-Header-Content-Length";

/// The model as clients see it.
#[derive(Debug)]
pub(crate) struct Signature {
    pub name: String,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

pub(crate) fn server_metadata() -> Json {
    json!({"name": "fatwood", "version": env!("CARGO_PKG_VERSION"), "extensions": ["binary_tensor_data"]})
}

impl Signature {
    /// Refuses the name or version of another model.
    pub(crate) fn check(&self, name: &str, version: Option<&str>) -> Result<(), Refusal> {
        if name != self.name {
            return Err(Refusal::missing(format_args!("the model is called `{}`, not `{name}`", self.name)));
        }
        match version.filter(|&version| version != VERSION) {
            Some(other) => {
                Err(Refusal::missing(format_args!("the model's version is {VERSION}, not `{other}`")))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn metadata(&self) -> Json {
        let tensor = |port: &Port| {
            let datatype = Datatype::of(port).unwrap_or(Datatype::Fp32);
            json!({"name": port.name, "datatype": datatype.name(), "shape": declared_shape(port)})
        };
        let inputs: Json = self.inputs.iter().map(tensor).collect();
        let outputs: Json = self.distinct_outputs().map(|index| tensor(&self.outputs[index])).collect();
        json!({"name": self.name, "versions": [VERSION], "platform": "fatwood", "inputs": inputs, "outputs": outputs})
    }

    pub(crate) fn parse(&self, headers: &HeaderMap, body: &[u8]) -> Result<Inference, Refusal> {
        let json_len = headers.get(JSON_LENGTH).map(|value| {
            let number = value.to_str().ok().and_then(|text| text.parse().ok());
            number.ok_or_else(|| Refusal::bad(format_args!("{JSON_LENGTH} is not a number of bytes")))
        });
        self.read(body, json_len.transpose()?).map_err(Refusal::bad)
    }

    /// A graph may list one value twice.
    fn distinct_outputs(&self) -> impl Iterator<Item = usize> {
        let is_first =
            |&index: &usize| self.outputs[..index].iter().all(|port| port.name != self.outputs[index].name);
        (0..self.outputs.len()).filter(is_first)
    }
}

/// With -1 for an axis of any length. The protocol cannot say that the number of axes is free too.
fn declared_shape(port: &Port) -> Vec<i64> {
    let axes = port.shape.as_deref().unwrap_or(&[None]);
    axes.iter().map(|axis| axis.map_or(-1, |len| len as i64)).collect()
}

/// Whether `body` is a request for a model that takes any `x` and gives it back as `y`. A zero byte ends its JSON.
pub fn is_inference_request(body: &[u8]) -> bool {
    let signature = echo();
    let json_len = body.iter().position(|&byte| byte == 0);
    let mut body = body.to_vec();
    _ = json_len.map(|zero| body.remove(zero));
    signature.read(&body, json_len).is_ok_and(|request| signature.respond(&request, &request.inputs).is_ok())
}

fn echo() -> Signature {
    let undeclared = |name| {
        let mut port = Port::for_samples(name, &[]);
        port.shape = None;
        port.dtype = None;
        vec![port]
    };
    Signature { name: "echo".into(), inputs: undeclared("x"), outputs: undeclared("y") }
}
