//! The flags of `fatwood hub load`.

use std::path::PathBuf;

use fatwood::models::{Load, load};
use serde_json::Value;

/// An alias, so that clap takes one shape for one value.
type Shape = Vec<usize>;

#[derive(clap::Args)]
pub(crate) struct Call {
    /// owner/name[:ref] on GitHub, or a local folder
    repo: PathBuf,
    /// The entry point
    entry: String,
    /// A positional argument: JSON, True, False, None, or else text. Repeatable
    #[arg(long = "arg", value_name = "VALUE", value_parser = parse_value, allow_negative_numbers = true)]
    args: Vec<Value>,
    /// A keyword argument, such as weights=DEFAULT. Repeatable
    #[arg(long = "kwarg", value_name = "NAME=VALUE", value_parser = parse_keyword)]
    kwargs: Vec<(String, Value)>,
    /// The shape of an example input, once for each input [default: 1,3,224,224]
    #[arg(long = "input-shape", value_name = "N,C,H,W", value_parser = parse_shape)]
    input_shapes: Vec<Shape>,
    /// Let the repository's Python code run, with all your rights
    #[arg(long)]
    trust_repo: bool,
}

impl Call {
    pub(crate) fn load(self) -> Load {
        let call = load(self.repo, self.entry).trust_repo(self.trust_repo);
        let call = self.args.into_iter().fold(call, Load::arg);
        let call = self.kwargs.into_iter().fold(call, |call, (name, value)| call.kwarg(name, value));
        self.input_shapes.into_iter().fold(call, Load::input_shape)
    }
}

fn parse_value(text: &str) -> Result<Value, String> {
    let json = match text.trim() {
        "True" => "true",
        "False" => "false",
        "None" => "null",
        other => other,
    };
    serde_json::from_str(json).or_else(|error| {
        // Passing on `(1, 2)` or `.5` as text would be a silent misreading.
        let is_number = json.contains(|c: char| c.is_ascii_digit()) && json.parse::<f64>().is_ok();
        if is_number || json.starts_with(['[', '{', '(', '"', '\'']) {
            return Err(format!(r#"write it as JSON, like 0.5, [1, 2], {{"a": true}} or "text" ({error})"#));
        }
        Ok(text.into())
    })
}

fn parse_keyword(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as weights=DEFAULT")?;
    Ok((name.trim().into(), parse_value(value)?))
}

fn parse_shape(text: &str) -> Result<Shape, &'static str> {
    let lengths = text.trim().trim_matches(['(', ')', '[', ']']).split([',', 'x', 'X']);
    let shape: Result<_, _> = lengths.map(|length| length.trim().parse()).collect();
    shape.map_err(|_| "expected lengths with commas between them, such as 1,3,224,224")
}
