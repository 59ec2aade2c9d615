//! Flags in a command line, written `--flag value` or `--flag=value`.

/// The value that counts: the last.
pub(crate) fn get<'a>(args: &'a [String], flag: &str) -> Option<&'a str> {
    args.iter()
        .enumerate()
        .rev()
        .find_map(|(index, arg)| match arg.strip_prefix(flag)? {
            "" => args.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        })
}

/// Changes the flag wherever it is. It is never added, since the program may not know it.
pub(crate) fn replace(args: &mut [String], flag: &str, value: &str) {
    let mut args = args.iter_mut();
    while let Some(arg) = args.next() {
        match arg.strip_prefix(flag) {
            Some("") => args
                .next()
                .into_iter()
                .for_each(|next| value.clone_into(next)),
            Some(rest) if rest.starts_with('=') => *arg = format!("{flag}={value}"),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_are_read_and_replaced() {
        let mut args = ["--port=1", "--port_b", "2", "--port", "3", "--port"].map(String::from);
        assert_eq!(get(&args, "--port"), Some("3"));
        assert_eq!(get(&args, "--absent"), None);
        replace(&mut args, "--port", "9");
        assert_eq!(args, ["--port=9", "--port_b", "2", "--port", "9", "--port"]);
    }
}
