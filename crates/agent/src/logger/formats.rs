//! Records as a file, with the fields and columns that KServe writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use salver_api::sidecar::LogFormat;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::record::{Record, text};
use crate::options::LoggerOptions;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

const TEXT_COLUMNS: [&str; 13] = [
    "url",
    "bytes",
    "contentType",
    "reqType",
    "id",
    "sourceUri",
    "inferenceService",
    "namespace",
    "component",
    "endpoint",
    "metadata",
    "annotations",
    "certName",
];
const LAST_COLUMN: &str = "tlsSkipVerify";

pub(super) fn encode(
    format: LogFormat,
    records: &[Record],
    options: &LoggerOptions,
) -> Result<Vec<u8>> {
    match (format, records) {
        (LogFormat::Json, [only]) => Ok(serde_json::to_vec(&Object::of(only, options)?)?),
        (LogFormat::Json, _) => json_array(records, options),
        (LogFormat::Csv, _) => csv(records, options),
        (LogFormat::Parquet, _) => parquet(records, options),
    }
}

pub(super) fn json_array(records: &[Record], options: &LoggerOptions) -> Result<Vec<u8>> {
    let objects = records
        .iter()
        .map(|record| Object::of(record, options))
        .collect::<Result<Vec<_>>>()?;
    Ok(serde_json::to_vec(&objects)?)
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Object<'a> {
    url: Value,
    bytes: String,
    content_type: Option<String>,
    req_type: &'a str,
    id: String,
    source_uri: Value,
    inference_service: Option<&'a str>,
    namespace: Option<&'a str>,
    component: Option<&'a str>,
    endpoint: Option<&'a str>,
    metadata: Option<&'a RawValue>,
    annotations: Option<&'a BTreeMap<String, String>>,
    cert_name: Option<&'a str>,
    tls_skip_verify: Option<bool>,
    occurrence_time: String,
}

impl<'a> Object<'a> {
    fn of(
        Record {
            kind,
            call,
            time,
            body,
            ..
        }: &'a Record,
        options: &'a LoggerOptions,
    ) -> Result<Self> {
        let given = |text: &'a String| (!text.is_empty()).then_some(text.as_str());
        let metadata: &RawValue = serde_json::from_slice(call.metadata.as_bytes())?;
        Ok(Self {
            url: url_parts(&options.url),
            bytes: STANDARD.encode(body),
            content_type: call
                .content_type
                .as_ref()
                .map(|value| text(value).into_owned()),
            req_type: kind.event_type(),
            id: text(&call.id).into_owned(),
            source_uri: url_parts(&options.source),
            inference_service: given(&options.service),
            namespace: given(&options.namespace),
            component: given(&options.component),
            endpoint: given(&options.endpoint),
            metadata: (metadata.get() != "{}").then_some(metadata),
            annotations: Some(&options.annotations).filter(|annotations| !annotations.is_empty()),
            cert_name: given(&options.ca_file),
            tls_skip_verify: options.skip_verify.then_some(true),
            occurrence_time: time.to_string(),
        })
    }
}

/// KServe writes a URL as the fields of Go's type, and marshallers read it back into one.
fn url_parts(url: &str) -> Value {
    let (url, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, (authority, path)) = match url.split_once("://") {
        Some((scheme, rest)) => (scheme, rest.split_at(rest.find('/').unwrap_or(rest.len()))),
        None => ("", ("", url)),
    };
    let (user, host) = authority
        .rsplit_once('@')
        .map_or((None, authority), |(_, host)| (Some(json!({})), host));
    json!({
        "Scheme": scheme, "Opaque": "", "User": user, "Host": host, "Path": path, "RawPath": "", "OmitHost": false,
        "ForceQuery": false, "RawQuery": query, "Fragment": fragment, "RawFragment": "",
    })
}

fn cells(
    Record {
        kind, call, body, ..
    }: &Record,
    options: &LoggerOptions,
) -> [String; TEXT_COLUMNS.len()] {
    [
        options.url.clone(),
        STANDARD.encode(body),
        call.content_type
            .as_ref()
            .map(text)
            .unwrap_or_default()
            .into_owned(),
        kind.event_type().to_owned(),
        text(&call.id).into_owned(),
        options.source.clone(),
        options.service.clone(),
        options.namespace.clone(),
        options.component.clone(),
        options.endpoint.clone(),
        Some(text(&call.metadata))
            .filter(|json| json != "{}")
            .unwrap_or_default()
            .into_owned(),
        if options.annotations.is_empty() {
            String::new()
        } else {
            json!(options.annotations).to_string()
        },
        options.ca_file.clone(),
    ]
}

fn csv(records: &[Record], options: &LoggerOptions) -> Result<Vec<u8>> {
    let mut file = csv::Writer::from_writer(Vec::new());
    file.write_record(TEXT_COLUMNS.into_iter().chain([LAST_COLUMN]))?;
    for record in records {
        // Base64 can start with `+`, but has no way to call a function, and must stay decodable.
        let cells = TEXT_COLUMNS.into_iter().zip(cells(record, options));
        let cells = cells.map(|(column, cell)| if column == "bytes" { cell } else { inert(cell) });
        file.write_record(cells.chain([options.skip_verify.to_string()]))?;
    }
    Ok(file.into_inner().map_err(|error| error.into_error())?)
}

/// A spreadsheet would run a caller's text as a formula, unless it starts with `'`. Text that
/// already does gets a second, so that a reader can always take one off.
fn inert(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@', '\'']) {
        format!("'{cell}")
    } else {
        cell
    }
}

fn parquet(records: &[Record], options: &LoggerOptions) -> Result<Vec<u8>> {
    let mut columns = TEXT_COLUMNS.map(|_| Vec::with_capacity(records.len()));
    for record in records {
        for (column, cell) in columns.iter_mut().zip(cells(record, options)) {
            column.push(ByteArray::from(cell.into_bytes()));
        }
    }
    let fields = TEXT_COLUMNS
        .map(|name| format!("required binary {name} (STRING);"))
        .concat();
    let schema = parse_message_type(&format!(
        "message logRecord {{ {fields} required boolean {LAST_COLUMN}; }}"
    ))?;
    let properties = WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::None)
        .build();
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))?;
    let (mut group, mut columns) = (file.next_row_group()?, columns.into_iter());
    while let Some(mut writer) = group.next_column()? {
        match columns.next() {
            Some(cells) => writer
                .typed::<ByteArrayType>()
                .write_batch(&cells, None, None)?,
            None => writer.typed::<BoolType>().write_batch(
                &vec![options.skip_verify; records.len()],
                None,
                None,
            )?,
        };
        writer.close()?;
    }
    group.close()?;
    Ok(file.into_inner()?)
}
