//! The deployment of `docs/team.md`, made from that page's own files and commands.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use fixture_servers::{Listening, wait_until};
use tempfile::TempDir;

use crate::{free_port, nginx};

const GUIDE: &str = include_str!("../../../../docs/team.md");
pub(super) const STORE_KEY: &str = "5f0c1c1f8a3e4b7d9e2a6c4d8b1f3a7e";

pub(super) struct Deployment {
    pub(super) replicas: Vec<Listening>,
    pub(super) valkey: Option<Listening>,
    pub(super) balancer: Listening,
    pub(super) provider: Listening,
    pub(super) wiki: Listening,
    /// The token of the caller `ci`.
    pub(super) ci: String,
    /// Each address of the guide, with the one that stands in for it.
    addresses: Vec<(String, String)>,
    pub(super) folder: TempDir,
}

fn node(script: &str, args: &[&str]) -> Listening {
    let mut node = Command::new(xtask::peer("conda/bin/node"));
    node.arg(xtask::peer("node").join(script)).args(args);
    Listening::start(node.stderr(Stdio::null()))
}

fn block(language: &str) -> &'static str {
    let (_, rest) = GUIDE.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

impl Deployment {
    pub(super) async fn start() -> Self {
        let (folder, [front, valkey]) = (TempDir::new().unwrap(), [(); 2].map(|()| free_port()));
        let (ports, public) = (
            [(); 3].map(|()| free_port()),
            format!("http://127.0.0.1:{front}"),
        );
        let provider = node("identity-provider.mjs", &[&format!("{public}/mcp")]);
        let wiki = node("oidc-server.mjs", &[]);
        let addresses = [
            ("https://tools.example.com", public),
            ("https://id.example.com", provider.url("")),
            ("https://wiki.example.com", wiki.url("")),
            ("443 ssl", format!("127.0.0.1:{front}")),
            ("ssl_certificate", "#".to_owned()),
            ("--port 6379", format!("--port {valkey}")),
            (":6379", format!(":{valkey}")),
            (":8081;", format!(":{};", ports[0])),
            (":8082;", format!(":{};", ports[1])),
            (":8083;", format!(":{};", ports[2])),
        ];
        let addresses = Vec::from(addresses.map(|(from, to)| (from.to_owned(), to)));

        let at = |name: &str| folder.path().join(name);
        for name in ["bin", "secrets"] {
            fs::create_dir(at(name)).unwrap();
        }
        fs::write(at("mcp.json"), localize(block("json"), &addresses)).unwrap();
        fs::write(at("access.toml"), localize(block("toml"), &addresses)).unwrap();
        fs::write(at("secrets/ada"), "gh-of-ada\n").unwrap();
        // This server has a tool that shows its environment.
        let everything = xtask::peer("node/node_modules/.bin/mcp-server-everything");
        symlink(everything, at("bin/github-mcp-server")).unwrap();
        symlink(xtask::target("debug/toolnexus"), at("bin/toolnexus")).unwrap();
        let http = localize(block("nginx"), &addresses);

        let mut deployment = Self {
            replicas: Vec::new(),
            valkey: None,
            balancer: nginx(folder.path(), front, &http).await,
            provider,
            wiki,
            ci: String::new(),
            addresses,
            folder,
        };
        let token = deployment.run("toolnexus token", &[]).stdout;
        deployment.ci = String::from_utf8(token).unwrap().trim().to_owned();
        deployment.start_valkey().await;
        for port in ports {
            let serve = deployment.line("toolnexus serve");
            let serve = serve.replace("--http 8081", &format!("--http {port}"));
            let serve = format!("exec {serve} --startup-wait 120 2>&1");
            let replica = Listening::start(&mut deployment.shell(&serve));
            deployment.replicas.push(replica);
        }
        deployment
    }

    pub(super) async fn start_valkey(&mut self) {
        let start = self.line("valkey-server");
        let port = start
            .split(' ')
            .skip_while(|it| *it != "--port")
            .nth(1)
            .unwrap();
        let valkey = Listening::start(&mut self.shell(&format!("echo {port}; exec {start}")));
        self.valkey = Some(valkey);
        wait_until("Valkey answers", || self.ask_valkey("ping") == "PONG\n").await;
    }

    pub(super) fn ask_valkey(&self, command: &str) -> String {
        let port = self.valkey.as_ref().unwrap().port();
        let output = self
            .shell(&format!("valkey-cli -p {port} {command}"))
            .output();
        String::from_utf8_lossy(&output.unwrap().stdout).into_owned()
    }

    /// Runs the guide's command that starts with these words.
    pub(super) fn run(&self, start: &str, variables: &[(&str, &str)]) -> Output {
        let mut shell = self.shell(&self.line(start).replace("--http 8081", "--http 0"));
        shell.envs(variables.iter().copied()).output().unwrap()
    }

    /// Replaces a part of the access file.
    pub(super) fn edit(&self, from: &str, to: &str) {
        let (file, next) = (self.path("access.toml"), self.path("next"));
        let text = fs::read_to_string(&file).unwrap();
        assert!(text.contains(from), "{text}");
        fs::write(&next, text.replace(from, to)).unwrap();
        fs::rename(next, file).unwrap();
    }

    pub(super) fn path(&self, name: impl AsRef<Path>) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    fn line(&self, start: &str) -> String {
        let line = GUIDE.lines().find(|line| line.starts_with(start));
        localize(line.unwrap(), &self.addresses)
    }

    fn shell(&self, line: &str) -> Command {
        let path = format!(
            "{}:{}",
            self.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        let mut shell = Command::new("sh");
        shell
            .args(["-c", line])
            .current_dir(&self.folder)
            .env("PATH", path);
        for name in ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
            shell.env(name, self.folder.path());
        }
        shell.envs([
            ("CI_GITHUB_TOKEN", "gh-of-ci"),
            ("TOOLNEXUS_STORE_KEY", STORE_KEY),
        ]);
        shell.env_remove("TOOLNEXUS_TOKEN");
        shell
    }
}

fn localize(text: &str, addresses: &[(String, String)]) -> String {
    let replace = |text: String, (from, to): &(String, String)| text.replace(from, to);
    addresses.iter().fold(text.to_owned(), replace)
}
