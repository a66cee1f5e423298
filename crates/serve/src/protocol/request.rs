//! An inference request: JSON, which the tensors' bytes may follow.

use fatwood_models::{Port, Value};
use ndarray::ArrayD;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::datatype::{Datatype, Numbers};
use super::{JSON_LENGTH, Signature, data};

const MAX_AXES: usize = 32;

/// A request that fits the model.
#[derive(Debug)]
pub(crate) struct Inference {
    pub(super) id: Option<String>,
    /// In the model's order.
    pub inputs: Vec<Value<'static>>,
    pub(super) outputs: Vec<Wanted>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Wanted {
    /// Among the model's outputs.
    pub index: usize,
    pub is_binary: bool,
}

#[derive(Deserialize)]
struct Request<'a> {
    id: Option<String>,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    inputs: Vec<Input<'a>>,
    outputs: Option<Vec<Output>>,
}

#[derive(Deserialize)]
struct Input<'a> {
    name: String,
    shape: Vec<usize>,
    datatype: String,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Output {
    name: String,
    parameters: Option<Parameters>,
}

/// The protocol lets clients add any others.
#[derive(Clone, Copy, Default, Deserialize)]
struct Parameters {
    binary_data: Option<bool>,
    binary_data_output: Option<bool>,
    binary_data_size: Option<usize>,
    classification: Option<IgnoredAny>,
    shared_memory_region: Option<IgnoredAny>,
}

impl Parameters {
    /// Refuses those of Triton's extensions that would change what a tensor means.
    fn checked(given: Option<Self>) -> Result<Self, String> {
        let given = given.unwrap_or_default();
        if given.classification.is_some() {
            Err("the extension `classification` is not supported; /predict names the likeliest classes"
                .into())
        } else if given.shared_memory_region.is_some() {
            Err("shared memory is not supported; send the data in the request".into())
        } else {
            Ok(given)
        }
    }
}

impl Signature {
    /// Reads a `body` whose first `json_len` bytes, or else all, are JSON.
    pub(super) fn read(&self, body: &[u8], json_len: Option<usize>) -> Result<Inference, String> {
        let (json, mut binary) = body
            .split_at_checked(json_len.unwrap_or(body.len()))
            .ok_or_else(|| format!("{JSON_LENGTH} is more than the body's {} bytes", body.len()))?;
        let request: Request = serde_json::from_slice(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json))
            .map_err(|error| format!("the body is not an inference request: {error}"))?;
        let outputs = self.wanted(&request)?;

        let mut values = vec![None; self.inputs.len()];
        for input in &request.inputs {
            let index = place(&self.inputs, &input.name, "input")?;
            let value = input.read(&self.inputs[index], &mut binary);
            let value = value.map_err(|fault| format!("the input `{}`: {fault}", input.name))?;
            if values[index].replace(value).is_some() {
                return Err(format!("the input `{}` is given twice", input.name));
            }
        }
        let present = |(value, port): (Option<_>, &Port)| {
            value.ok_or_else(|| format!("the input `{}` is missing", port.name))
        };
        let inputs = values.into_iter().zip(&self.inputs).map(present).collect::<Result<_, _>>()?;
        if !binary.is_empty() {
            return Err(format!("{} bytes follow that no input's `binary_data_size` claims", binary.len()));
        }
        Ok(Inference { id: request.id, inputs, outputs })
    }

    fn wanted(&self, request: &Request) -> Result<Vec<Wanted>, String> {
        let all_binary = Parameters::checked(request.parameters)?.binary_data_output.unwrap_or(false);
        let mut wanted: Vec<Wanted> = Vec::new();
        for output in request.outputs.iter().flatten() {
            let index = place(&self.outputs, &output.name, "output")?;
            if wanted.iter().any(|other| other.index == index) {
                return Err(format!("the output `{}` is asked for twice", output.name));
            }
            let is_binary = Parameters::checked(output.parameters)?.binary_data.unwrap_or(all_binary);
            wanted.push(Wanted { index, is_binary });
        }
        if wanted.is_empty() {
            wanted.extend(self.distinct_outputs().map(|index| Wanted { index, is_binary: all_binary }));
        }
        Ok(wanted)
    }
}

fn place(ports: &[Port], name: &str, what: &str) -> Result<usize, String> {
    ports.iter().position(|port| port.name == name).ok_or_else(|| {
        let names: Vec<_> = ports.iter().map(|port| &port.name).collect();
        format!("the model's {what}s are {names:?}, and none is called `{name}`")
    })
}

impl Input<'_> {
    /// Its array, whose bytes, if it has any, are taken off the front of `binary`.
    fn read(&self, port: &Port, binary: &mut &[u8]) -> Result<Value<'static>, String> {
        let datatype = self.datatype(port)?;
        let bytes = self.count(port)?.saturating_mul(datatype.bytes());
        let numbers = match (self.data, Parameters::checked(self.parameters)?.binary_data_size) {
            (Some(data), None) => {
                data::read(data, &self.shape, datatype).map_err(|fault| format!("in its data, {fault}"))?
            }
            (None, Some(size)) if size == bytes => {
                let left = binary.len();
                let short = || {
                    format!(
                        "it has {size} bytes, but {left} are left after the JSON, which {JSON_LENGTH} ends"
                    )
                };
                datatype.decode(binary.split_off(..size).ok_or_else(short)?)
            }
            (None, Some(size)) => {
                return Err(format!(
                    "{:?} of {} takes {bytes} bytes, not {size}",
                    self.shape,
                    datatype.name()
                ));
            }
            _ => return Err("it must have either `data` or the parameter `binary_data_size`".into()),
        };
        let shape = &self.shape[..];
        let value = match numbers {
            Numbers::Floats(all) => ArrayD::from_shape_vec(shape, all).map(Value::from),
            Numbers::Integers(all) if datatype == Datatype::Uint8 => {
                ArrayD::from_shape_vec(shape, all.iter().map(|&number| number as u8).collect())
                    .map(Value::from)
            }
            Numbers::Integers(all) => ArrayD::from_shape_vec(shape, all).map(Value::from),
        };
        value.map_err(|_| format!("its data do not fill {shape:?}"))
    }

    fn datatype(&self, port: &Port) -> Result<Datatype, String> {
        match (Datatype::named(&self.datatype), Datatype::of(port)) {
            (given, Some(own)) if given != Some(own) => {
                Err(format!("it takes {}, not {}", own.name(), self.datatype))
            }
            (given, _) => given.ok_or_else(|| format!("the datatype {} is not supported", self.datatype)),
        }
    }

    /// The number of its elements. No product of its axes overflows.
    fn count(&self, port: &Port) -> Result<usize, String> {
        let shape = &self.shape;
        if shape.len() > MAX_AXES {
            return Err(format!("it has more than {MAX_AXES} axes"));
        }
        if !port.fits(shape) {
            return Err(format!("its shape must be {:?}, not {shape:?}", super::declared_shape(port)));
        }
        match shape.iter().try_fold(1_u32, |count, &len| count.checked_mul(len.max(1).try_into().ok()?)) {
            Some(_) => Ok(shape.iter().product()),
            None => Err(format!("the shape {shape:?} is too large")),
        }
    }
}
