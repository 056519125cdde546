//! A client that costs far less than the gateway that it calls.
//!
//! With reqwest, 32 sessions keep the client's own core busy, and both gateways wait for it.

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::http_client::Client;

pub(crate) struct LightClient {
    stream: BufReader<TcpStream>,
    /// The request line and the headers that never change.
    head: String,
    calls: u64,
}

impl LightClient {
    /// Goes on with the session of `client`, on a connection of its own.
    pub(crate) async fn take_over(client: Client) -> Result<Self> {
        let request = client.request(Method::POST).build()?;
        let (path, host) = (request.url().path(), request.url().authority());
        let mut head =
            format!("POST {path} HTTP/1.1\r\nhost: {host}\r\ncontent-type: application/json\r\n");
        for (name, value) in request.headers() {
            head += &format!("{name}: {}\r\n", value.to_str()?);
        }
        let stream = TcpStream::connect(host).await?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream: BufReader::new(stream),
            head,
            calls: 0,
        })
    }

    /// Sends a text of 100 bytes that no other call of this client has, and expects it back.
    pub(crate) async fn echo(&mut self, tool: &str) -> Result<()> {
        self.calls += 1;
        let (id, text) = (self.calls, format!("{:0100}", self.calls));
        let params = format!(
            r#"{{"name":"{tool}","arguments":{{"text":"{text}"}},"_meta":{{"progressToken":{id}}}}}"#
        );
        let body =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#);
        let request = format!("{}content-length: {}\r\n\r\n{body}", self.head, body.len());
        self.stream.write_all(request.as_bytes()).await?;

        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(self.stream.read_line(&mut head).await? > 0, "it hung up");
        }
        let length = head
            .lines()
            .find_map(|it| it.strip_prefix("content-length: "));
        let mut reply = vec![0; length.with_context(|| head.clone())?.parse()?];
        self.stream.read_exact(&mut reply).await?;
        let reply = String::from_utf8(reply)?;
        ensure!(reply.contains(&format!(r#""text":"{text}""#)), "{reply}");
        Ok(())
    }
}
