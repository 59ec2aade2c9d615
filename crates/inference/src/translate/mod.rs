//! Turns the messages of one inference protocol into the other's. An error is a sentence for the
//! client.

mod batch;
mod json;
mod tensor;
#[cfg(test)]
mod tests;
mod values;

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::batch::{Batch, write_batch};
use self::json::{write, write_each};
use self::tensor::{Tensor, WrittenTensor};
use self::values::Values;
use crate::path::Protocol;

/// MLServer's parameter for how to hand a request to the model. Other servers ignore it.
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

#[derive(Deserialize)]
struct V1Request<'a> {
    #[serde(borrow, alias = "inputs")]
    instances: &'a RawValue,
    parameters: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct V1Response<'a> {
    #[serde(borrow, alias = "outputs")]
    predictions: &'a RawValue,
}

#[derive(Deserialize)]
struct V2Request<'a> {
    id: Option<String>,
    #[serde(borrow)]
    inputs: &'a RawValue,
    parameters: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct V2Response<'a> {
    #[serde(borrow)]
    outputs: &'a RawValue,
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
        _shape: Vec<IgnoredAny>,
    }
    let is_v2 = parse::<V2>(json, "").is_ok();
    if is_v2 {
        Some(Protocol::V2)
    } else {
        parse::<V1>(json, "").ok().map(|_| Protocol::V1)
    }
}

pub fn request_to_v2(json: &[u8], signature: &Signature) -> Result<Vec<u8>, String> {
    let request: V1Request = parse(json, r#"a V1 request, such as {"instances": [[1, 2]]}"#)?;
    if !json::is_list(request.instances) && !json::is_object(request.instances) {
        return Err(r#""instances" must be a list of rows"#.to_owned());
    }
    let takes_matrix = signature.conventions().takes_matrix;
    let names = Vec::from_iter(signature.inputs.iter().map(|input| input.name.as_str()));
    let no_tensor = |cause| format!(r#""instances" is not a tensor or a table: {cause}"#);
    let batch = read_instances(request.instances, &names, takes_matrix).map_err(no_tensor)?;
    let is_named = matches!(batch, Batch::Named(_));
    let default_name = names
        .first()
        .filter(|_| !takes_matrix)
        .unwrap_or(&"input-0");
    let mut inputs = batch.into_tensors(default_name).map_err(no_tensor)?;
    if inputs.iter().all(|input| input.values.count == 0) {
        return Err(r#""instances" has no values; send at least one row"#.to_owned());
    }
    fit_to_signature(&mut inputs, signature);

    let mut parameters = request.parameters.map(json::fields).transpose()?;
    if is_named && (takes_matrix || names.is_empty()) && inputs.iter().all(Tensor::is_column) {
        let data_frame = serde_json::from_str(r#""pd""#).map_err(|it| it.to_string())?;
        let parameters = parameters.get_or_insert_default();
        parameters
            .entry(CONTENT_TYPE.to_owned())
            .or_insert(data_frame);
    }
    let mut out = br#"{"inputs":"#.to_vec();
    write_each(&mut out, b"[]", inputs, |out, input| input.write(out));
    Ok(finish(out, "parameters", parameters))
}

fn read_instances(rows: &RawValue, names: &[&str], takes_matrix: bool) -> Result<Batch, String> {
    if !takes_matrix {
        return Batch::read_positions(rows, names).map_or_else(|| Batch::read(rows), Ok);
    }
    match Batch::read_frames(rows).unwrap_or_else(|| Batch::read(rows))? {
        matrix if matrix.is_matrix() => Ok(matrix),
        other => Ok(Batch::read_positions(rows, names).unwrap_or(other)),
    }
}

/// Gives each input the datatype that the server declares, where that changes no value.
fn fit_to_signature(inputs: &mut [Tensor], signature: &Signature) {
    let takes_matrix = signature.conventions().takes_matrix;
    let declared = signature.inputs.iter().filter(|_| !takes_matrix);
    let declared = HashMap::<_, _>::from_iter(declared.map(|input| (&input.name, &input.datatype)));
    for input in inputs {
        let is_column = input.is_column() && (input.shape.len() == 1 || !takes_matrix);
        match declared.get(&input.name) {
            Some(datatype) if input.values.fits(datatype) => input.datatype.clone_from(datatype),
            Some(_) => {}
            None => input.is_text = input.datatype == "BYTES" && is_column,
        }
    }
}

pub fn response_to_v1(json: &[u8], signature: &Signature) -> Result<Vec<u8>, String> {
    const FORM: &str = "a V2 response";
    let response: V2Response = parse(json, FORM)?;
    let mut outputs = read_tensors(response.outputs, FORM)?;
    // V2 servers give one value a row the shape [N, 1]. V1 servers give a plain list.
    for output in &mut outputs {
        if output.is_column() && !signature.conventions().exact_shapes {
            output.shape.truncate(1);
        }
    }
    let mut out = br#"{"predictions":"#.to_vec();
    write_batch(&mut out, &outputs)?;
    out.push(b'}');
    Ok(out)
}

/// Also returns the request's ID, which its response must repeat.
pub fn request_to_v1(json: &[u8]) -> Result<(Vec<u8>, Option<String>), String> {
    const FORM: &str = concat!(
        "a V2 request, such as ",
        r#"{"inputs": [{"name": "x", "datatype": "FP64", "shape": [1], "data": [1]}]}"#
    );
    let request: V2Request = parse(json, FORM)?;
    let inputs = read_tensors(request.inputs, FORM)?;
    if inputs.is_empty() {
        return Err(r#""inputs" is empty; send at least one tensor"#.to_owned());
    }
    let mut out = br#"{"instances":"#.to_vec();
    write_batch(&mut out, &inputs)?;
    Ok((finish(out, "parameters", request.parameters), request.id))
}

pub fn response_to_v2(
    json: &[u8],
    model_name: String,
    id: Option<String>,
) -> Result<Vec<u8>, String> {
    const NAME: &str = "output-0";
    let V1Response { predictions } = parse(json, "a V1 response")?;
    let outputs = Batch::read(predictions).and_then(|batch| batch.into_tensors(NAME));
    // V1 allows any JSON. What is no tensor travels as text, a string for each prediction.
    let outputs = outputs.or_else(|_| {
        let mut texts = Values::default();
        let mut add = |_, prediction: &RawValue| {
            texts.add_text_row(prediction.get());
            Ok(())
        };
        let count = match json::is_list(predictions) {
            true => json::for_each_item(predictions, add)?,
            false => add(0, predictions).map(|()| 1)?,
        };
        texts.end_rows(count);
        Batch::Unnamed(texts).into_tensors(NAME)
    })?;
    let mut out = br#"{"model_name":"#.to_vec();
    write(&mut out, &model_name);
    out.extend(br#","outputs":"#);
    write_each(&mut out, b"[]", outputs, |out, output| output.write(out));
    Ok(finish(out, "id", id))
}

fn read_tensors(list: &RawValue, form: &str) -> Result<Vec<Tensor>, String> {
    if !json::is_list(list) {
        return Err(format!("the body is not {form}: its tensors are no list"));
    }
    let mut tensors = Vec::new();
    json::for_each_item(list, |index, tensor| {
        if index >= json::MOST_FIELDS {
            return Err(format!("it has more than {} tensors", json::MOST_FIELDS));
        }
        let tensor: WrittenTensor = parse(tensor.get().as_bytes(), form)?;
        tensors.push(tensor.read()?);
        Ok(())
    })?;
    Ok(tensors)
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8], form: &str) -> Result<T, String> {
    // serde would also fill a struct from a list, field by field.
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(format!("the body is not {form}: it is no JSON object"));
    }
    serde_json::from_slice(json).map_err(|error| format!("the body is not {form}: {error}"))
}

/// Closes an object, after a last field if that has a value.
fn finish(mut out: Vec<u8>, name: &str, value: Option<impl Serialize>) -> Vec<u8> {
    if let Some(value) = value {
        out.extend(format!(",\"{name}\":").bytes());
        write(&mut out, &value);
    }
    out.push(b'}');
    out
}
