//! `fatwood serve` as a process. The routes have their tests in the workspace's.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use crate::{command, fatwood, succeeds, with_model, workplace};

#[test]
fn serve_answers_as_predict_does_even_after_sigterm() {
    let folder = workplace();
    with_model(folder.path());
    let mut serve = command(&folder, "serve --model model/ --port 0");
    let mut child =
        serve.env("FATWOOD_TOKEN", "key").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let port = line.strip_prefix("serving model at http://127.0.0.1:").unwrap();

    let picture = fs::read(folder.path().join("frames/1.png")).unwrap();
    let begin = |token: &str| {
        let mut stream = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
        let headers = format!("authorization: Bearer {token}\r\nexpect: 100-continue\r\nconnection: close");
        write!(stream, "POST /predict HTTP/1.1\r\n{headers}\r\ncontent-length: {}\r\n\r\n", picture.len())
            .unwrap();
        let mut start = [0; 12];
        stream.read_exact(&mut start).unwrap();
        (stream, start)
    };
    assert_eq!(&begin("other").1, b"HTTP/1.1 401");
    let (mut stream, start) = begin("key");
    assert_eq!(&start, b"HTTP/1.1 100");

    Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap();
    let note = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(note.starts_with("finishing"), "{note}");
    stream.write_all(&picture).unwrap();
    let answer = std::io::read_to_string(stream).unwrap();
    let wanted = succeeds(&folder, "predict --model model frames/1.png --json").replace("frames/1.png", "-");
    assert!(answer.ends_with(wanted.trim()), "{answer}");
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn serve_does_not_start_without_its_token_or_model() {
    let folder = workplace();
    let output = command(&folder, "serve --model model").env("FATWOOD_TOKEN", "").output().unwrap();
    assert_eq!(String::from_utf8(output.stderr).unwrap(), "error: FATWOOD_TOKEN: the token is empty\n");
    for (flags, says) in
        [("--model model --token-file absent", "absent: "), ("--model resnet18", "no weights")]
    {
        let (code, stdout, stderr) = fatwood(&folder, &format!("serve --port 0 {flags}"));
        assert!(code == 1 && stdout.is_empty() && stderr.contains(says), "{stderr}");
    }
}
