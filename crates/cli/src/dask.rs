//! Reaches a Dask scheduler through the Python package, which answers each line that it is sent.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use marquet::{Cluster, Error, ErrorKind, Result};

pub struct Relay(Mutex<(Child, BufReader<ChildStdout>)>);

fn unavailable() -> Error {
    Error::new(ErrorKind::Io, "--scheduler needs Python with the marquet package and Dask")
        .with_hint("Install marquet[dask], and use the command that comes with it")
}

/// That of the environment which the command is installed in, or else the one on the path.
fn python() -> PathBuf {
    let beside = std::env::current_exe()
        .ok()
        .map(|command| command.with_file_name(format!("python{}", std::env::consts::EXE_SUFFIX)));
    beside.filter(|python| python.exists()).unwrap_or_else(|| "python3".into())
}

impl Relay {
    pub fn start(address: &str) -> Result<Self> {
        let mut command = Command::new(python());
        // -P keeps the working directory off the import path.
        command.args(["-P", "-c", "from marquet._dask import serve; serve()", address]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|_| unavailable())?;
        let answers = BufReader::new(child.stdout.take().ok_or_else(unavailable)?);
        Ok(Self(Mutex::new((child, answers))))
    }
}

impl Cluster for Relay {
    fn call(&self, request: &str) -> Result<String> {
        let (child, answers) = &mut *self.0.lock().map_err(Error::internal)?;
        let (requests, mut answer) = (child.stdin.as_mut().ok_or_else(unavailable)?, String::new());
        match writeln!(requests, "{request}").and_then(|()| answers.read_line(&mut answer)) {
            Ok(1..) => Ok(answer),
            _ => Err(unavailable()),
        }
    }
}
