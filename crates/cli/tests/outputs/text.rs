//! Users' text on the terminal.

use std::fs;

use super::trained;
use crate::fatwood;

const NAME: &str = "a\x1b]0;title\x07\u{202e}\r\nforged\n.png";

#[test]
fn a_name_or_a_docstring_neither_steers_the_terminal_nor_adds_a_line() {
    let folder = trained();
    let at = |name: &str| folder.path().join(name);
    fs::write(at(NAME), "no picture").unwrap();
    for class in ["a", "b"] {
        fs::create_dir_all(at("photos").join(class)).unwrap();
        fs::copy(at("frames/0.png"), at("photos").join(class).join("0.png")).unwrap();
    }
    fs::copy(at("frames/0.png"), at("photos").join(NAME)).unwrap();
    fs::write(at("repo/hubconf.py"), "def tiny():\n    'One\\x1b]0;title\\x07\\r\\nTwo'\n").unwrap();
    for args in [
        format!("predict --model run {NAME}"),
        format!("predict --model run --{NAME}"),
        format!("weights info {NAME}"),
        format!("export run {NAME}.onnx"),
        "data info photos".into(),
        "hub help repo tiny".into(),
    ] {
        let (_, stdout, stderr) = fatwood(&folder, &args);
        let told = stdout + &stderr;
        let steers = told.contains(['\x1b', '\x07', '\r', '\u{202e}']);
        assert!(!steers && !told.lines().any(|line| line.trim() == "forged"), "{args:?}: {told:?}");
        assert!(told.contains("title") || args.contains(" --a"), "{args:?}: {told:?}");
    }
}
