use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

fn tensor(name: &str, datatype: &str, shape: &[usize], data: Value) -> Value {
    json!({"name": name, "datatype": datatype, "shape": shape, "data": data})
}

fn read(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap()
}

fn to_v2(request: &str, declared: &[(&str, &str)]) -> Result<Value, String> {
    let declare = |(name, datatype): &(&str, &str)| DeclaredInput {
        name: (*name).into(),
        datatype: (*datatype).into(),
    };
    let signature = Signature {
        inputs: declared.iter().map(declare).collect(),
        parameters: None,
    };
    request_to_v2(request.as_bytes(), &signature).map(|json| read(&json))
}

fn to_v1(inputs: &[Value]) -> Result<Value, String> {
    request_to_v1(json!({"inputs": inputs}).to_string().as_bytes()).map(|(json, _)| read(&json))
}

fn predictions(outputs: &[Value]) -> Value {
    let response = json!({"outputs": outputs}).to_string();
    read(&response_to_v1(response.as_bytes(), &Signature::default()).unwrap())["predictions"].take()
}

fn outputs(predictions: Value) -> Value {
    let response = json!({"predictions": predictions}).to_string();
    read(&response_to_v2(response.as_bytes(), "m".into(), None).unwrap())["outputs"].take()
}

#[test]
fn rows_of_numbers_become_one_tensor() {
    assert_eq!(
        to_v2(
            r#"{"instances": [[1, 2.5], [null, 4]], "parameters": {"top": 3}}"#,
            &[]
        )
        .unwrap(),
        json!({"inputs": [tensor("input-0", "FP64", &[2, 2], json!([1, 2.5, null, 4]))], "parameters": {"top": 3}})
    );
}

#[test]
fn rows_of_fields_become_a_table_in_the_order_written() {
    let request = to_v2(
        r#"{"instances": [{"z": 1, "a": "x"}, {"a": "y", "z": 2}]}"#,
        &[],
    )
    .unwrap();
    let mut text = tensor("a", "BYTES", &[2], json!(["x", "y"]));
    text["parameters"] = json!({"content_type": "str"});
    assert_eq!(
        request,
        json!({"inputs": [tensor("z", "INT64", &[2], json!([1, 2])), text], "parameters": {"content_type": "pd"}})
    );
    assert_eq!(
        to_v2(r#"{"inputs": {"z": [1, 2], "a": ["x", "y"]}}"#, &[]).unwrap(),
        request
    );
}

#[test]
fn a_signature_gives_names_and_datatypes() {
    assert_eq!(
        to_v2(r#"{"instances": [[1, 2]]}"#, &[("pixels", "FP32")]).unwrap(),
        json!({"inputs": [tensor("pixels", "FP32", &[1, 2], json!([1, 2]))]})
    );
    assert_eq!(
        to_v2(
            r#"{"instances": [[7, "x"]]}"#,
            &[("age", "INT32"), ("town", "BYTES")]
        )
        .unwrap(),
        json!({"inputs": [tensor("age", "INT32", &[1], json!([7])), tensor("town", "BYTES", &[1], json!(["x"]))]})
    );
    assert_eq!(
        to_v2(r#"{"instances": [1.5]}"#, &[("n", "INT32")]).unwrap()["inputs"][0]["datatype"],
        "FP64"
    );
}

#[test]
fn a_value_is_never_passed_off_as_a_datatype_that_would_change_it() {
    for (values, declared, sent) in [
        (r#"["false"]"#, "BOOL", "BYTES"),
        ("[2]", "BOOL", "INT64"),
        ("[true]", "FP32", "BOOL"),
        ("[7]", "BYTES", "INT64"),
        ("[128]", "INT8", "INT64"),
        ("[-128]", "INT8", "INT8"),
        ("[-1]", "UINT64", "INT64"),
        ("[null]", "INT64", "FP64"),
        ("[null]", "BYTES", "BYTES"),
        ("[1]", "INT999", "INT64"),
    ] {
        let request = to_v2(&format!(r#"{{"instances": {values}}}"#), &[("x", declared)]).unwrap();
        assert_eq!(
            request["inputs"][0]["datatype"], sent,
            "{values} as {declared}"
        );
    }
}

#[test]
fn a_model_of_columns_gets_a_matrix_as_it_is_and_frames_as_one_table() {
    let inputs = ["a", "b"].map(|name| json!({"name": name, "datatype": "FP64"}));
    let signature =
        serde_json::from_value(json!({"inputs": inputs, "parameters": {"takes_matrix": true}}))
            .unwrap();
    let sent = |instances: &str| {
        read(
            &request_to_v2(
                format!(r#"{{"instances": {instances}}}"#).as_bytes(),
                &signature,
            )
            .unwrap(),
        )
    };
    assert_eq!(
        sent("[[1, 2]]"),
        json!({"inputs": [tensor("input-0", "INT64", &[1, 2], json!([1, 2]))]})
    );
    assert_eq!(sent(r#"[[1, "x"]]"#), sent(r#"[{"a": 1, "b": "x"}]"#));
    for frames in [
        r#"[{"a": [1, 3], "b": [2, 4]}]"#,
        r#"[{"a": {"7": 1}, "b": {"7": 2}}, {"a": [3], "b": [4]}]"#,
        r#"[[{"a": 1, "b": 2}], [{"b": 4, "a": 3}]]"#,
    ] {
        assert_eq!(
            sent(frames),
            sent(r#"[{"a": 1, "b": 2}, {"a": 3, "b": 4}]"#),
            "{frames}"
        );
    }
}

#[test]
fn a_bad_v1_request_says_what_is_wrong() {
    for (request, cause) in [
        ("", "no JSON object"),
        ("[[[1]], null]", "no JSON object"),
        (r#"{"instances": [1"#, "EOF"),
        (r#"{"rows": []}"#, "missing field `instances`"),
        (r#"{"instances": 3}"#, "a list of rows"),
        (r#"{"instances": []}"#, "no values"),
        (r#"{"instances": [[1, 2], [3]]}"#, "differ in length"),
        (r#"{"instances": [1, [2]]}"#, "differ in length or depth"),
        (r#"{"instances": [[1, "a"]]}"#, "all numbers"),
        (
            r#"{"instances": [{"a": 1}, {"b": 1}]}"#,
            "index 1 has other fields",
        ),
        (r#"{"instances": [{"a": 1}, {"a": "x"}]}"#, r#"field "a""#),
    ] {
        let error = to_v2(request, &[]).unwrap_err();
        assert!(error.contains(cause), "{request}: {error}");
    }
}

#[test]
fn outputs_become_predictions() {
    let class = tensor("class", "INT64", &[2, 1], json!([1, 0]));
    let odds = tensor("odds", "FP32", &[2, 2], json!([[0.25, 0.75], [1.0, 0.0]]));
    assert_eq!(predictions(std::slice::from_ref(&class)), json!([1, 0]));
    assert_eq!(
        predictions(&[class.clone(), odds]),
        json!([{"class": 1, "odds": [0.25, 0.75]}, {"class": 0, "odds": [1.0, 0.0]}])
    );
    assert_eq!(
        predictions(&[class, tensor("ms", "FP32", &[], json!([3]))]),
        json!({"class": [1, 0], "ms": 3})
    );
}

#[test]
fn numbers_keep_every_digit() {
    let response = br#"{"outputs": [{"name": "p", "datatype": "FP64", "shape": [1], "data": [0.17251123149181583]}]}"#;
    assert_eq!(
        response_to_v1(response, &Signature::default()).unwrap(),
        br#"{"predictions":[0.17251123149181583]}"#
    );
}

#[test]
fn a_bad_v2_request_says_what_is_wrong() {
    let one = tensor("x", "FP32", &[1], json!([1]));
    for (inputs, cause) in [
        (vec![], "is empty"),
        (vec![json!({"name": "x"})], "missing field"),
        (
            vec![tensor("x", "FP32", &[2, 2], json!([1]))],
            "shape [2, 2], but 1 values",
        ),
        (
            vec![tensor("x", "FP32", &[usize::MAX, 2], json!([1]))],
            "but 1 values",
        ),
        (
            vec![tensor("x", "FP32", &[1; 65], json!([1]))],
            "dimensions",
        ),
        (vec![one.clone(), one], "same name"),
    ] {
        let error = to_v1(&inputs).unwrap_err();
        assert!(error.contains(cause), "{inputs:?}: {error}");
    }
}

#[test]
fn an_empty_tensor_takes_no_memory_whatever_its_shape() {
    assert_eq!(
        to_v1(&[tensor("x", "FP32", &[usize::MAX, 0], json!([]))]).unwrap(),
        json!({"instances": []})
    );
}

#[test]
fn a_small_message_cannot_ask_for_a_huge_one() {
    let data = json!(vec![1; 3_000_000]);
    let deep = [vec![3_000_000], vec![1; 63]].concat();
    let error = to_v1(&[tensor("x", "INT8", &deep, data)]).unwrap_err();
    assert!(error.contains("too large"), "{error}");
}

#[test]
fn any_predictions_become_outputs() {
    assert_eq!(
        outputs(json!([true, false])),
        json!([tensor("output-0", "BOOL", &[2], json!([true, false]))])
    );
    assert_eq!(
        outputs(json!([{"label": "cat"}])),
        json!([tensor("label", "BYTES", &[1], json!(["cat"]))])
    );
    assert_eq!(
        outputs(json!([[1], []])),
        json!([tensor("output-0", "BYTES", &[2], json!(["[1]", "[]"]))])
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_tensor_survives_the_round_trip(shape in prop::collection::vec(1..4_usize, 1..5), first: i32) {
        let data = (i64::from(first)..).take(shape.iter().product()).collect();
        let inputs = [tensor("input-0", "INT64", &shape, data)];
        let there = to_v1(&inputs).unwrap().to_string();
        prop_assert_eq!(protocol_of_request(there.as_bytes()), Some(Protocol::V1));
        prop_assert_eq!(protocol_of_request(json!({"inputs": inputs}).to_string().as_bytes()), Some(Protocol::V2));
        prop_assert_eq!(to_v2(&there, &[]).unwrap(), json!({"inputs": inputs}));
    }
}
