//! Real servers, from `PATH`.

use std::{
    io::ErrorKind,
    net::{SocketAddr, TcpListener},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

use super::{http_client, leave_out};

/// It ends when it is dropped.
pub struct Daemon(Child);

impl Daemon {
    /// Starts a server, and waits until it responds at `url` with anything but a failure of its
    /// own.
    pub async fn start(command: &mut Command, url: &str) -> Option<Self> {
        let name = command.get_program().display().to_string();
        let mut daemon = match command.stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                leave_out(&format!("what needs `{name}`, which is not on PATH"));
                return None;
            }
            spawned => Self(spawned.unwrap()),
        };
        let (client, deadline) = (http_client(), Instant::now() + Duration::from_secs(180));
        while !client
            .get(url)
            .send()
            .await
            .is_ok_and(|response| !response.status().is_server_error())
        {
            assert!(
                Instant::now() < deadline && daemon.0.try_wait().unwrap().is_none(),
                "{name} did not start"
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Some(daemon)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Its port is below those that the kernel hands out, so no connection takes it before a slow
/// server has started.
pub fn free_address() -> SocketAddr {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || {
        20_000 + (std::process::id() % 100 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000
    };
    let listener = std::iter::repeat_with(next)
        .find_map(|port| TcpListener::bind(("127.0.0.1", port as u16)).ok());
    listener.unwrap().local_addr().unwrap()
}
