//! `salver logs`: the logs of the containers that matter.

use std::collections::HashSet;
use std::time::Duration;

use futures::stream::{BoxStream, SelectAll};
use futures::{StreamExt, stream};
use miette::{Result, miette};
use salver_inspect::logs::{self, Run};
use salver_inspect::{Doing, Reader, title};
use salver_plan::Key;
use tokio::time::interval;

use crate::cluster::{NamedService, explain};
use crate::output;

/// How soon a new pod, or a container's next run, is followed.
const POLL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    service: NamedService,
    /// Go on with new lines, new pods and restarts
    #[arg(short, long)]
    follow: bool,
    /// The last lines to show of each container; -1 shows all
    #[arg(
        long,
        value_name = "N",
        default_value_t = 200,
        allow_negative_numbers = true
    )]
    tail: i64,
    /// Also the sidecars, and the init containers that have succeeded
    #[arg(long)]
    all_containers: bool,
}

/// Each line comes with the title of its run.
type Lines = BoxStream<'static, (String, String)>;

pub async fn run(args: Args) -> Result<()> {
    let (reader, namespace) = args.service.open().await?;
    let found = reader.service(&namespace, &args.service.name).await;
    let (service, _) = found.map_err(explain)?;
    let runs = logs::runs(&reader, &service, args.all_containers).await;
    let runs = runs.map_err(explain)?;
    if runs.is_empty() {
        let (title, name) = (title(&service), &service.name);
        eprintln!(
            "No container of {title} has run; `salver status -n {namespace} {name}` says why."
        );
    }
    let mut streams = Vec::new();
    for run in &runs {
        let tail = Some(args.tail).filter(|tail| *tail >= 0);
        streams.push(open(&reader, run, tail, args.follow).await?);
    }
    let mut printer = Printer::default();
    if args.follow {
        let known = runs.iter().map(identity).collect();
        let streams = stream::select_all(streams);
        return follow(&reader, &service, args.all_containers, known, streams).await;
    }
    let mut lines = stream::iter(streams).flatten();
    while let Some(line) = lines.next().await
        && printer.print(line)?
    {}
    Ok(())
}

fn identity(run: &Run) -> (String, String, i64) {
    (run.pod.name.clone(), run.container.clone(), run.number)
}

async fn follow(
    reader: &Reader,
    service: &Key,
    has_all: bool,
    mut known: HashSet<(String, String, i64)>,
    mut streams: SelectAll<Lines>,
) -> Result<()> {
    let (mut printer, mut ticks) = (Printer::default(), interval(POLL));
    loop {
        tokio::select! {
            Some(line) = streams.next() => if !printer.print(line)? {
                return Ok(());
            },
            _ = ticks.tick() => {
                let runs = logs::runs(reader, service, has_all).await.map_err(explain)?;
                for run in runs.iter().filter(|run| known.insert(identity(run))) {
                    streams.push(open(reader, run, None, true).await?);
                }
            }
        }
    }
}

/// One pod's log may be gone, or its node out of reach, and the others' still matter.
async fn open(reader: &Reader, run: &Run, tail: Option<i64>, follows: bool) -> Result<Lines> {
    let lines = (reader.client).log_lines(&run.pod, &run.container, run.part(tail, follows));
    let (title, lines) = (run.title(), lines.await);
    let lines = match lines {
        Err(error) if !error.is_forbidden() => stream::iter([Err(error)]).boxed(),
        lines => lines
            .doing(format_args!("read the log of {title}"))
            .map_err(|it| miette!("{it}"))?,
    };
    let line = move |line: Result<String, _>| {
        let line = line.inspect_err(|error| eprintln!("The log of {title} broke off: {error}"));
        std::future::ready(line.ok().map(|line| (title.clone(), line)))
    };
    Ok(lines.filter_map(line).boxed())
}

/// Names a container whenever the lines begin to come from another, as `tail` does with files.
#[derive(Default)]
struct Printer(String);

impl Printer {
    /// Returns whether anyone still reads.
    fn print(&mut self, (title, line): (String, String)) -> Result<bool> {
        let mut text = format!("{}\n", logs::plain(&line));
        if title != self.0 {
            let gap = if self.0.is_empty() { "" } else { "\n" };
            text = format!("{gap}==> {title} <==\n{text}");
            self.0 = title;
        }
        output::is_read(&text)
    }
}
