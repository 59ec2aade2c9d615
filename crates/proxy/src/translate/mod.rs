//! Turns the messages of one inference protocol into the other's. An error is a sentence for the
//! client.

mod batch;
mod tensor;
#[cfg(test)]
mod tests;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::{batch::Batch, tensor::Tensor};
use crate::Protocol;

type Parameters = Map<String, Value>;

/// MLServer's parameter for how to hand a request or a tensor to the model. Other servers ignore
/// it.
const CONTENT_TYPE: &str = "content_type";

/// What a V2 server's metadata says of its model. Many say nothing.
#[derive(Default, Deserialize)]
pub struct Signature {
    inputs: Vec<DeclaredInput>,
    parameters: Option<Conventions>,
}

/// Parameters in the metadata of the runtimes that `salver serve` gives MLServer.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Conventions {
    /// The inputs are a table's columns, and one matrix may stand for all. A library can read the
    /// two differently.
    takes_matrix: bool,
    /// An output of one value a row has the shape [N], so [N, 1] means a list for each row.
    exact_shapes: bool,
}

impl Signature {
    fn conventions(&self) -> Conventions {
        self.parameters.unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct DeclaredInput {
    name: String,
    datatype: String,
}

#[derive(Deserialize, Serialize)]
struct V1Request {
    #[serde(alias = "inputs")]
    instances: Batch,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<Parameters>,
}

#[derive(Deserialize, Serialize)]
struct V1Response {
    #[serde(alias = "outputs")]
    predictions: Batch,
}

#[derive(Deserialize, Serialize)]
struct V2Request {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    inputs: Vec<Tensor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<Parameters>,
}

#[derive(Deserialize, Serialize)]
struct V2Response {
    #[serde(skip_deserializing)]
    model_name: String,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    outputs: Vec<Tensor>,
}

/// The protocol in which a request is written, if that is plain to see.
pub fn protocol_of_request(json: &[u8]) -> Option<Protocol> {
    #[derive(Deserialize)]
    struct V1 {
        #[serde(rename = "instances", alias = "inputs")]
        _instances: IgnoredAny,
    }
    #[derive(Deserialize)]
    struct V2 {
        #[serde(rename = "inputs")]
        _inputs: Vec<Head>,
    }
    #[derive(Deserialize)]
    struct Head {
        #[serde(rename = "datatype")]
        _datatype: String,
        #[serde(rename = "shape")]
        _shape: Vec<i64>,
    }
    let is_v2 = parse::<V2>(json, "").is_ok();
    if is_v2 {
        Some(Protocol::V2)
    } else {
        parse::<V1>(json, "").ok().map(|_| Protocol::V1)
    }
}

pub fn request_to_v2(json: &[u8], signature: &Signature) -> Result<Vec<u8>, String> {
    let V1Request {
        instances,
        mut parameters,
    } = parse(json, r#"a V1 request, such as {"instances": [[1, 2]]}"#)?;
    if matches!(&instances, Batch::Unnamed(value) if !value.is_array()) {
        return Err(r#""instances" must be a list of rows"#.to_owned());
    }
    let takes_matrix = signature.conventions().takes_matrix;
    let names: Vec<_> = signature
        .inputs
        .iter()
        .map(|input| input.name.as_str())
        .collect();
    let instances = match instances {
        matrix if takes_matrix && matrix.is_matrix() => matrix,
        table if takes_matrix => table.join_frames().name_positions(&names),
        batch => batch.name_positions(&names),
    };
    let is_named = !matches!(instances, Batch::Unnamed(_));
    let mut inputs = (instances.into_tensors(
        names
            .first()
            .filter(|_| !takes_matrix)
            .unwrap_or(&"input-0"),
    ))
    .map_err(|cause| format!(r#""instances" is not a tensor or a table: {cause}"#))?;
    if inputs.iter().all(|input| input.data.is_empty()) {
        return Err(r#""instances" has no values; send at least one row"#.to_owned());
    }

    for input in &mut inputs {
        let is_text = input.datatype == "BYTES"
            && if takes_matrix {
                input.shape.len() == 1
            } else {
                input.is_column()
            };
        match signature
            .inputs
            .iter()
            .find(|declared| declared.name == input.name && !takes_matrix)
        {
            Some(declared) if input.fits(&declared.datatype) => {
                input.datatype.clone_from(&declared.datatype)
            }
            None if is_text => drop(input.parameters.insert(CONTENT_TYPE.into(), "str".into())),
            _ => {}
        }
    }
    if is_named && (takes_matrix || names.is_empty()) && inputs.iter().all(Tensor::is_column) {
        parameters
            .get_or_insert_default()
            .entry(CONTENT_TYPE)
            .or_insert("pd".into());
    }
    write(&V2Request {
        id: None,
        inputs,
        parameters,
    })
}

pub fn response_to_v1(json: &[u8], signature: &Signature) -> Result<Vec<u8>, String> {
    let V2Response { mut outputs, .. } = parse(json, "a V2 response")?;
    // V2 servers give one value a row the shape [N, 1]. V1 servers give a plain list.
    for output in outputs
        .iter_mut()
        .filter(|output| output.is_column() && !signature.conventions().exact_shapes)
    {
        output.shape.truncate(1);
    }
    write(&V1Response {
        predictions: Batch::from_tensors(outputs)?,
    })
}

/// Also returns the request's ID, which its response must repeat.
pub fn request_to_v1(json: &[u8]) -> Result<(Vec<u8>, Option<String>), String> {
    let form = r#"a V2 request, such as {"inputs": [{"name": "x", "datatype": "FP64", "shape": [1], "data": [1]}]}"#;
    let V2Request {
        id,
        inputs,
        parameters,
    } = parse(json, form)?;
    if inputs.is_empty() {
        return Err(r#""inputs" is empty; send at least one tensor"#.to_owned());
    }
    Ok((
        write(&V1Request {
            instances: Batch::from_tensors(inputs)?,
            parameters,
        })?,
        id,
    ))
}

pub fn response_to_v2(
    json: &[u8],
    model_name: String,
    id: Option<String>,
) -> Result<Vec<u8>, String> {
    const NAME: &str = "output-0";
    let V1Response { predictions } = parse(json, "a V1 response")?;
    // V1 allows any JSON. What is no tensor travels as text, a string for each prediction.
    let outputs = predictions.clone().into_tensors(NAME).or_else(|_| {
        let texts = match serde_json::to_value(predictions).map_err(|error| error.to_string())? {
            Value::Array(predictions) => predictions.iter().map(Value::to_string).collect(),
            prediction => vec![prediction.to_string()],
        };
        Batch::Unnamed(texts.into()).into_tensors(NAME)
    })?;
    write(&V2Response {
        model_name,
        id,
        outputs,
    })
}

fn parse<T: DeserializeOwned>(json: &[u8], form: &str) -> Result<T, String> {
    // serde would also fill a struct from a list, field by field.
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(format!("the body is not {form}: it is no JSON object"));
    }
    serde_json::from_slice(json).map_err(|error| format!("the body is not {form}: {error}"))
}

fn write(message: &impl Serialize) -> Result<Vec<u8>, String> {
    serde_json::to_vec(message).map_err(|error| error.to_string())
}
