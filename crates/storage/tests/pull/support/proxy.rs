//! A proxy on loopback that breaks the responses of a real server, below HTTP.

use std::{io, sync::Arc};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{JoinHandle, JoinSet},
};

/// What happens to one request. A number is the share of the body that gets through first.
#[derive(Clone, Copy)]
pub enum Fault {
    None,
    Status(u16),
    /// Resets the connection.
    Cut(f64),
    /// Closes it in good order.
    Truncate(f64),
    /// Does so without having told the length, so that the end of an object looks right.
    TruncateQuietly(f64),
    Stall(f64),
    /// Changes one bit of an object.
    Flip,
    /// Rewrites `Accept-Encoding` in the request, as CDNs do.
    Rewrite,
}

pub struct Proxy {
    pub url: String,
    /// The bytes of all bodies so far.
    pub passed: watch::Receiver<u64>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub async fn start(
        upstream: &str,
        mut next_fault: impl FnMut() -> Fault + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (upstream, (counter, passed)) = (Arc::<str>::from(upstream), watch::channel(0));
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(
                    client,
                    upstream.clone(),
                    next_fault(),
                    counter.clone(),
                ));
            }
        });
        Self { url, passed, task }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Serves one request without a body.
async fn relay(
    client: TcpStream,
    upstream: Arc<str>,
    fault: Fault,
    passed: watch::Sender<u64>,
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut request = read_head(&mut client).await?;
    if let Fault::Rewrite = fault {
        request.retain(|line| !line.to_lowercase().starts_with("accept-encoding:"));
        request.push("accept-encoding: gzip, br\r\n".to_owned());
    }
    if let Fault::Status(code) = fault {
        let response = format!(
            "HTTP/1.1 {code} No\r\nretry-after: 0\r\ncontent-length: 0\r\nconnection: \
             close\r\n\r\n"
        );
        return client.write_all(response.as_bytes()).await;
    }
    let mut server = BufReader::new(TcpStream::connect(&*upstream).await?);
    server
        .write_all((request.concat() + "connection: close\r\n\r\n").as_bytes())
        .await?;
    let mut head = read_head(&mut server).await?;
    let mut body = Vec::new();
    server.read_to_end(&mut body).await?;

    let is_object = head
        .iter()
        .any(|line| line.to_lowercase().starts_with("etag:"))
        && !body.is_empty();
    match fault {
        Fault::Flip if is_object => body[0] ^= 1,
        Fault::TruncateQuietly(_) if is_object => {
            head.retain(|line| !line.starts_with("Content-Length:"))
        }
        _ => {}
    }
    if let Fault::Cut(share)
    | Fault::Truncate(share)
    | Fault::TruncateQuietly(share)
    | Fault::Stall(share) = fault
    {
        body.truncate((body.len() as f64 * share) as usize);
    }
    client
        .write_all((head.concat() + "\r\n").as_bytes())
        .await?;
    for chunk in body.chunks(256 << 10) {
        client.write_all(chunk).await?;
        passed.send_modify(|passed| *passed += chunk.len() as u64);
    }
    match fault {
        Fault::Cut(_) => client.get_ref().set_zero_linger(),
        // Until the client gives up.
        Fault::Stall(_) => client.read_u8().await.map(drop),
        _ => Ok(()),
    }
}

async fn read_head(stream: &mut BufReader<TcpStream>) -> io::Result<Vec<String>> {
    let mut lines = Vec::new();
    loop {
        let mut line = String::new();
        if stream.read_line(&mut line).await? <= 2 {
            return Ok(lines);
        }
        lines.push(line);
    }
}
