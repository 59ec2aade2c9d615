//! `salver chat`: a language model's replies, as they are written.

use std::io::{IsTerminal, Write, stdin, stdout};

use miette::{IntoDiagnostic, Result, WrapErr, bail};
use salver_call::Model;
use salver_call::chat::{Chat, Piece};
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use crate::callee::{Callee, explain};
use crate::progress::Progress;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    callee: Callee,
    /// One prompt [default: all of stdin, or on a terminal a conversation]
    prompt: Vec<String>,
    /// The system's message
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// The most tokens of a reply [default: the server's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_tokens: Option<u32>,
    /// [default: the server's]
    #[arg(long, value_name = "NUMBER")]
    temperature: Option<f64>,
}

pub async fn run(args: Args) -> Result<()> {
    let prompt = match args.prompt.is_empty() {
        true if stdin().is_terminal() => None,
        true => {
            let text = std::io::read_to_string(stdin()).into_diagnostic();
            Some(text.wrap_err("cannot read the prompt")?)
        }
        false => Some(args.prompt.join(" ")),
    };
    if prompt.as_ref().is_some_and(|it| it.trim().is_empty()) {
        bail!(
            help = "give it after the name, or on stdin",
            "the prompt is empty"
        );
    }
    let model = args.callee.open().await?;
    let outcome = async {
        let mut interrupts = signal(SignalKind::interrupt()).into_diagnostic()?;
        let mut ends = signal(SignalKind::terminate()).into_diagnostic()?;
        let talking = talk(&args, &model, prompt, &mut interrupts);
        interruptible(&mut ends, talking).await
    };
    let outcome = outcome.await;
    model.close().await;
    outcome
}

async fn interruptible<T>(by: &mut Signal, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        outcome = work => outcome,
        _ = by.recv() => bail!("interrupted"),
    }
}

async fn talk(
    args: &Args,
    model: &Model,
    prompt: Option<String>,
    interrupts: &mut Signal,
) -> Result<()> {
    let fields = [
        ("model", json!(args.callee.model)),
        ("max_tokens", json!(args.max_tokens)),
        ("temperature", json!(args.temperature)),
    ];
    let fields = fields.into_iter().filter(|(_, value)| !value.is_null());
    let fields = fields.map(|(name, value)| (name.to_owned(), value));
    let starting = Chat::start(
        model,
        args.system.as_deref(),
        fields.collect(),
        args.callee.timeout(),
    );
    let mut chat = interruptible(interrupts, async { starting.await.map_err(explain) }).await?;
    if let Some(prompt) = prompt {
        return turn(&mut chat, model, &prompt, interrupts).await;
    }
    eprintln!("Ctrl-C stops a reply, /clear starts again, and Ctrl-D ends.");
    loop {
        eprint!(">>> ");
        let line = tokio::select! {
            line = next_line() => line,
            _ = interrupts.recv() => None,
        };
        match line.as_deref().map(str::trim) {
            None => {
                eprintln!();
                return Ok(());
            }
            Some("") => {}
            Some("/clear") => chat.clear(),
            Some(prompt) => {
                if let Err(error) = turn(&mut chat, model, prompt, interrupts).await {
                    eprint!("{error:?}");
                }
            }
        }
    }
}

/// Not on one of the runtime's threads, whose end would wait for the line.
async fn next_line() -> Option<String> {
    let (sender, line) = oneshot::channel();
    std::thread::spawn(|| sender.send(stdin().lines().next()));
    line.await.ok()??.ok()
}

async fn turn(
    chat: &mut Chat<'_>,
    model: &Model,
    prompt: &str,
    interrupts: &mut Signal,
) -> Result<()> {
    let waiting = Progress::start();
    waiting.show(format!("Waiting for {}", model.label));
    let (mut is_reasoning, mut is_in_line) = (false, false);
    let show = |piece| {
        waiting.clear();
        match piece {
            Piece::Reasoning(text) => {
                is_reasoning = true;
                eprint!("{text}");
                true
            }
            Piece::Text(text) => {
                if std::mem::take(&mut is_reasoning) {
                    eprintln!();
                }
                is_in_line = !text.ends_with('\n');
                print_now(&text)
            }
        }
    };
    let saying = async { chat.say(prompt, show).await.map_err(explain) };
    let is_cut = interruptible(interrupts, saying).await;
    waiting.clear();
    if is_in_line {
        print_now("\n");
    } else if is_reasoning {
        eprintln!();
    }
    if is_cut? {
        eprintln!("The reply reached its limit of tokens, which --max-tokens sets.");
    }
    Ok(())
}

/// Returns whether anyone still reads.
fn print_now(text: &str) -> bool {
    let mut stdout = stdout().lock();
    stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .is_ok()
}
