//! The `model` field of a `multipart/form-data` body (RFC 7578), as audio and image requests have.

use memchr::memmem;

use super::model_field::ModelField;

const MOST_HEADERS: usize = 16;

pub(super) fn boundary(content_type: &str) -> Option<&str> {
    let (media_type, _) = content_type.split_once(';')?;
    let is_form = media_type
        .trim()
        .eq_ignore_ascii_case("multipart/form-data");
    parameter(content_type, "boundary").filter(|_| is_form)
}

fn parameter<'a>(header: &'a str, wanted: &str) -> Option<&'a str> {
    let mut pairs = header
        .split(';')
        .skip(1)
        .filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
    Some(value.trim().trim_matches('"'))
}

pub(super) fn find(body: &[u8], boundary: &str) -> Result<ModelField, &'static str> {
    let delimiter = format!("\r\n--{boundary}");
    let first = memmem::find(body, &delimiter.as_bytes()[2..]).ok_or("it lacks its boundary")?;
    let mut field = ModelField {
        value: None,
        prompt: Default::default(),
        salt: 0..0,
        previous_response: None,
        is_stream: false,
        has_tools: false,
        prompt_tokens: 0,
        most_output: None,
        will_report_usage: false,
        usage_request: None,
        span: first..first,
        around: [
            format!("--{boundary}\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\n"),
            "\r\n".to_owned(),
        ],
        encode: str::to_owned,
    };
    let (delimiters, mut start) = (memmem::Finder::new(&delimiter), first + delimiter.len() - 2);
    while !body[start..].starts_with(b"--") {
        let end = start + delimiters.find(&body[start..]).ok_or("a part has no end")?;
        let line = memchr::memchr(b'\n', &body[start..end]).ok_or("a part has no headers")?;
        if let Some(length) = head_of_model(&body[start + line + 1..end + 2])? {
            field.span = (start + line + 1 + length).min(end)..end;
            let name =
                str::from_utf8(&body[field.span.clone()]).map_err(|_| "`model` is no text")?;
            if field.value.replace(name.to_owned()).is_some() {
                return Err("it has `model` twice");
            }
            field.around = Default::default();
        }
        start = end + delimiter.len();
    }
    Ok(field)
}

/// The length of a part's headers, if it is the model.
fn head_of_model(part: &[u8]) -> Result<Option<usize>, &'static str> {
    let mut room = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let Ok(httparse::Status::Complete((length, headers))) =
        httparse::parse_headers(part, &mut room)
    else {
        return Err("a part's headers cannot be read");
    };
    let is_model = headers.iter().any(|header| {
        header.name.eq_ignore_ascii_case("content-disposition")
            && parameter(&String::from_utf8_lossy(header.value), "name") == Some("model")
    });
    Ok(is_model.then_some(length))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::openai::model_field::replaced;

    const FORM: &str = "Multipart/Form-Data; Boundary=\"b\"";

    fn form(fields: &[(&str, &str)]) -> String {
        let part = |(name, value): &(&str, &str)| {
            format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
        };
        String::from_iter(fields.iter().map(part)) + "--b--\r\n"
    }

    #[test]
    fn the_model_is_replaced_or_added_and_a_file_is_not_mistaken_for_it() {
        let file = (
            "file",
            "Content-Disposition: form-data; name=\"model\"\r\n\r\nno",
        );
        let new = |fields: &[(&str, &str)]| replaced(FORM, &form(fields), "new");
        assert_eq!(
            new(&[file, ("model", "old")]),
            Ok(form(&[file, ("model", "new")]))
        );
        assert_eq!(new(&[file]), Ok(form(&[("model", "new"), file])));
        assert!(
            new(&[("model", "a"), ("model", "b")])
                .unwrap_err()
                .contains("twice")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_damaged_form_is_rejected_or_gets_the_model(
            cut in any::<(prop::sample::Index, prop::sample::Index)>(),
        ) {
            let mut text = form(&[("a", ""), ("model", "old"), ("b", "\r\n--")]);
            let (a, b) = (cut.0.index(text.len()), cut.1.index(text.len()));
            text.replace_range(a.min(b)..a.max(b), "");
            if let Ok(new) = replaced(FORM, &text, "new") {
                prop_assert!(new.contains("new\r\n--b"), "{new:?}");
            }
        }
    }
}
