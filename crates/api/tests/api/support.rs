use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use salver_api::manifest;
use serde_json::Value;

/// The first two lines of an object.
pub const HEAD: &str = "apiVersion: test/v1\nkind: Thing\n";

pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// Notes for `tests/run` that this test did not run.
pub fn note_left_out(reason: &str) {
    let line = format!(
        "{}: {reason}\n",
        thread::current().name().unwrap_or("a test")
    );
    match env::var_os("SALVER_TEST_LEFT_OUT") {
        Some(list) => fs::File::options()
            .append(true)
            .open(list)
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap(),
        // Not `eprint!`, which is hidden when a test passes.
        None => std::io::stderr()
            .write_all(format!("left out {line}").as_bytes())
            .unwrap(),
    }
}

/// Whether `program` is on PATH. Under CI it must be.
pub fn have(program: &str) -> bool {
    let found = env::split_paths(&env::var_os("PATH").unwrap())
        .any(|folder| folder.join(program).is_file());
    if !found {
        assert!(
            env::var_os("CI").is_none_or(|ci| ci.is_empty()),
            "CI needs {program} on PATH"
        );
        note_left_out(&format!(
            "{program} is not on PATH; run eval \"$(tests/tools)\""
        ));
    }
    found
}

/// What `command` prints when given `input`, or else its complaint.
pub fn pipe(command: &mut Command, input: &[u8]) -> Result<Vec<u8>, String> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into_owned())
    }
}

/// The objects that kubectl finds in `bytes`. The empty patch changes none of them, and needs no
/// cluster.
pub fn kubectl_reads(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let arguments = [
        "patch",
        "--local",
        "--type=json",
        "--patch=[]",
        "--filename=-",
        "--output=json",
    ];
    let printed = pipe(
        Command::new("kubectl")
            .args(arguments)
            .env("KUBECONFIG", "/dev/null"),
        bytes,
    )?;
    Ok(serde_json::Deserializer::from_slice(&printed)
        .into_iter()
        .map(Result::unwrap)
        .collect())
}

pub fn we_read(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let documents = manifest::read("in.yaml", bytes).map_err(|error| error.to_string())?;
    Ok(documents
        .into_iter()
        .map(|document| document.to_value())
        .collect())
}

pub fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}"
        .encode_utf16()
        .chain(text.encode_utf16())
        .flat_map(unit)
        .collect()
}
