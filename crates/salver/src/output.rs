//! Standard output, and the look of errors.

use std::io::{self, ErrorKind, Write};

use miette::{IntoDiagnostic, MietteHandlerOpts, Result};

/// Lines are not wrapped, so that a message can be searched for and pasted.
pub fn install_error_style() {
    let _ = miette::set_hook(Box::new(|_| Box::new(MietteHandlerOpts::new().wrap_lines(false).build())));
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.into_diagnostic(),
    }
}
