//! Ends processes with their descendants, even after Salver has been killed.
//!
//! Nothing in this process can run after `kill -9`, and the parent-death signal reaches neither
//! grandchildren nor macOS. So a watchdog waits for a pipe from us to close. It is a shell script,
//! not this binary, so that killing every `salver` by name spares it. An orderly stop runs the same
//! script.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::process::Child;
use tokio::sync::{mpsc, oneshot};

use super::on_close;

/// The marks of one process's family, and who waits for its end.
type Order = (Vec<String>, oneshot::Sender<()>);

/// Whatever it still watches is ended when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Reaper {
    lifeline: Arc<PipeWriter>,
    orders: mpsc::UnboundedSender<Order>,
}

impl Reaper {
    /// A `lock` stays held for as long as a watched process runs, even if Salver is killed first.
    pub fn new(lock: Option<&File>) -> io::Result<Self> {
        let (_, lifeline) = watchdog(lock.map(File::try_clone).transpose()?)?;
        let (orders, received) = mpsc::unbounded_channel();
        tokio::spawn(end_in_batches(received));
        Ok(Self {
            lifeline: Arc::new(lifeline),
            orders,
        })
    }

    pub(super) fn watch(&self, mark: &str) -> io::Result<()> {
        tell(&self.lifeline, '+', mark)
    }

    pub(super) async fn end(&self, marks: &[String]) {
        let (done, ended) = oneshot::channel();
        // A group's ID may be given out again, so the watchdog must forget it.
        if self.orders.send((marks.to_vec(), done)).is_ok() && ended.await.is_ok() {
            marks
                .iter()
                .for_each(|mark| drop(tell(&self.lifeline, '-', mark)));
        }
    }
}

/// A watchdog reads the whole table of processes again and again, so those that stop together share
/// one.
async fn end_in_batches(mut orders: mpsc::UnboundedReceiver<Order>) {
    while let Some(first) = orders.recv().await {
        tokio::time::sleep(Duration::from_millis(20)).await;
        let batch = Vec::from_iter(
            std::iter::once(first).chain(std::iter::from_fn(|| orders.try_recv().ok())),
        );
        tokio::spawn(async move {
            let (mut shell, lifeline) = watchdog(None)?;
            batch
                .iter()
                .flat_map(|(marks, _)| marks)
                .try_for_each(|mark| tell(&lifeline, '+', mark))?;
            drop(lifeline);
            shell.wait().await?;
            for (_, done) in batch {
                let _ = done.send(());
            }
            io::Result::Ok(())
        });
    }
}

fn watchdog(lock: Option<File>) -> io::Result<(Child, PipeWriter)> {
    on_close(include_str!("watchdog.sh"), |shell| {
        shell.stderr(lock.map_or_else(Stdio::null, Stdio::from));
    })
}

/// In one write, so that the lines of two threads cannot mix.
fn tell(mut lifeline: &PipeWriter, sign: char, mark: &str) -> io::Result<()> {
    lifeline.write_all(format!("{sign} {mark}\n").as_bytes())
}
