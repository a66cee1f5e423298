//! One small job of each kind, for a command that has been installed.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{io, thread};

use crate::shell::{Result, command, expect, output, root};

/// The arguments, and a part of what the job prints. `@` stands for the tests' fixtures. Later jobs read what earlier
/// ones wrote.
const JOBS: [(&str, &str); 15] = [
    ("doctor", "bf16: "),
    ("train --model mlp --data fashion-mnist --epochs 1", "test accuracy: 8"),
    ("train --model convnet --data fashion-mnist --epochs 1 --precision bf16", "test accuracy: 8"),
    ("train --model @stored/1/run --data @stored/1/photos --epochs 2 --out tuned", "tuned"),
    ("eval --model tuned --data @stored/1/photos --json", "accuracy"),
    ("export tuned tuned.onnx", "tuned.onnx"),
    ("quantize --model tuned --data @stored/1/photos --out int8.onnx", "int8.onnx"),
    ("predict --model int8.onnx @stored/1/photos/red/0.png --csv", ",red,"),
    (
        "train --model @boxes/backbone --data @stored/1/kinds/scenes --image-size 64 --epochs 2 --out boxes",
        "mAP",
    ),
    ("predict --model @detectors/detr @stored/1/kinds/scenes --threshold 0.1 --track --draw boxes.mp4", "#1"),
    ("video flow boxes.mp4 flow.npy", "flow.npy"),
    ("video track boxes.mp4 tracks.npy --grid 3", "tracks.npy"),
    (
        "predict --model @words/siglip --labels @stored/1/kinds/scenes/classes.txt @stored/1/photos/red/0.png",
        "blue",
    ),
    ("search --model @words/siglip --text red @stored/1/photos", ".png"),
    ("embed --model tuned @stored/1/photos --out features.npy", "\"row\":11"),
];

/// Runs them in `folder`, and then serves the model that they trained.
pub(crate) fn run_each(program: &Path, folder: &Path) -> Result {
    let fixtures = root().join("tests/fixtures");
    for (args, prints) in JOBS {
        let args =
            args.split(' ').map(|arg| arg.strip_prefix('@').map_or(arg.into(), |name| fixtures.join(name)));
        let mut job = command(program);
        job.args(args).current_dir(folder).env("FATWOOD_SEARCH_DIR", folder.join("stores"));
        expect(output(&mut job)?, prints)?;
    }
    let answer = serve(program, folder).map_err(|error| format!("the server failed: {error}"))?;
    expect(answer, "200 OK")
}

/// Starts a server, and returns its answer to whether it is ready.
fn serve(program: &Path, folder: &Path) -> io::Result<String> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut server = command(program);
    server.args(["serve", "--model", "tuned", "--port", &address.port().to_string()]);
    let mut server = server.current_dir(folder).stdout(Stdio::null()).spawn()?;
    let ask = |_| -> io::Result<String> {
        thread::sleep(Duration::from_millis(200));
        let mut stream = TcpStream::connect(address)?;
        stream.write_all(b"GET /v2/health/ready HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    };
    let answer = (0..100).map(ask).find(io::Result::is_ok);
    server.kill()?;
    server.wait()?;
    answer.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()))
}
