//! The answer to an inference request: JSON, which the tensors' bytes may follow.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use fatwood_models::Value;
use serde::{Serialize, Serializer};

use super::datatype::{Datatype, Numbers};
use super::{Inference, JSON_LENGTH, Signature, VERSION};
use crate::refusal::{Answer, Refusal};

#[derive(Serialize)]
struct Response<'a> {
    model_name: &'a str,
    model_version: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    outputs: Vec<Output<'a>>,
}

#[derive(Serialize)]
struct Output<'a> {
    name: &'a str,
    datatype: &'a str,
    shape: &'a [usize],
    #[serde(flatten)]
    contents: Contents,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Contents {
    Data(Data),
    Parameters { binary_data_size: usize },
}

struct Data(Numbers, Datatype);

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self(Numbers::Floats(all), _) => all.serialize(serializer),
            Self(Numbers::Integers(all), Datatype::Bool) => {
                serializer.collect_seq(all.iter().map(|&bit| bit != 0))
            }
            Self(Numbers::Integers(all), _) => all.serialize(serializer),
        }
    }
}

impl Signature {
    /// What `request` asked for, out of all the model's outputs.
    pub(crate) fn respond(&self, request: &Inference, values: &[Value]) -> Answer {
        let mut binary = Vec::new();
        let mut outputs = Vec::new();
        for wanted in &request.outputs {
            let port = &self.outputs[wanted.index];
            let value = &values[wanted.index];
            let datatype = Datatype::of(port).unwrap_or_else(|| Datatype::holding(value));
            let numbers = Numbers::of(value);
            let contents = if wanted.is_binary {
                let before = binary.len();
                datatype.encode(&numbers, &mut binary);
                Contents::Parameters { binary_data_size: binary.len() - before }
            } else if matches!(&numbers, Numbers::Floats(all) if !all.iter().all(|number| number.is_finite()))
            {
                let fault = "has numbers that are not finite, which JSON cannot hold; check the inputs, or ask for `binary_data`";
                return Err(Refusal::bad(format_args!("the output `{}` {fault}", port.name)));
            } else {
                Contents::Data(Data(numbers, datatype))
            };
            outputs.push(Output {
                name: &port.name,
                datatype: datatype.name(),
                shape: value.shape(),
                contents,
            });
        }
        let response =
            Response { model_name: &self.name, model_version: VERSION, id: request.id.as_deref(), outputs };
        let mut body = serde_json::to_vec(&response).map_err(Refusal::internal)?;
        if !request.outputs.iter().any(|wanted| wanted.is_binary) {
            return Ok(([(CONTENT_TYPE, "application/json")], body).into_response());
        }
        let json_len = body.len().to_string();
        body.append(&mut binary);
        Ok(([(CONTENT_TYPE, "application/octet-stream")], [(JSON_LENGTH, json_len)], body).into_response())
    }
}
