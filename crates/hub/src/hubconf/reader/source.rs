//! From a Python file to its syntax tree, within limits that bound the tree's depth.

use std::io::Read;
use std::path::Path;

use ruff_python_ast::Suite;
use ruff_python_ast::token::TokenKind;
use ruff_python_parser::{Mode, lexer, parse_module};

use crate::error::{Error, ErrorKind, Result};

const MAX_FILE_BYTES: u64 = 4 << 20;
/// Levels of indentation, as in Python itself.
const MAX_INDENTS: usize = 100;
/// Open brackets, as in Python itself.
const MAX_BRACKETS: usize = 200;
/// Operators and brackets around any one part of an expression.
const MAX_DEPTH: usize = 2000;

pub(crate) fn parse(path: &Path) -> Result<Suite> {
    let too_large = |why: &str| Error::new(ErrorKind::TooLarge, format!("{} {why}", path.display()));
    let mut bytes = Vec::new();
    let read =
        fatwood_files::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(Error::io("read", path))? as u64 > MAX_FILE_BYTES {
        return Err(too_large(&format!("is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    // Python reads every line ending as `\n`, in docstrings too.
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    if is_too_deep(&text) {
        return Err(too_large("is nested too deeply"));
    }
    parse_module(&text).map(|parsed| parsed.into_suite()).map_err(|error| {
        let line =
            1 + text.bytes().take(error.location.start().to_usize()).filter(|&byte| byte == b'\n').count();
        let message =
            format!("{}, line {line}: not valid Python 3 in UTF-8: {}", path.display(), error.error);
        Error::new(ErrorKind::Malformed, message)
    })
}

/// What is known of the depth inside one pair of brackets, or of one statement.
#[derive(Default)]
struct Level {
    /// The depth at which the brackets were opened.
    around: usize,
    /// Operators since the last comma. Each may add a level to the tree.
    operators: usize,
    /// These go on across commas, which separate their parameters or values.
    openers: usize,
    /// The deepest brackets since the last comma.
    inner: usize,
    deepest: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.deepest.max(self.operators + self.openers + self.inner)
    }
}

/// Bounds the tree's depth from the tokens alone, since building, walking and dropping a tree all recurse.
fn is_too_deep(text: &str) -> bool {
    use TokenKind as T;

    let mut tokens = lexer::lex(text, Mode::Module);
    let mut indents = 0usize;
    let mut outer = Vec::new();
    let mut level = Level::default();
    loop {
        match tokens.next_token() {
            T::EndOfFile => return false,
            T::Indent => indents += 1,
            T::Dedent => indents = indents.saturating_sub(1),
            T::Newline | T::Semi => level = Level { around: level.around, ..Level::default() },
            T::Comma => level = Level { deepest: level.depth(), operators: 0, inner: 0, ..level },
            T::Lambda | T::Yield => level.openers += 1,
            T::Lpar | T::Lsqb | T::Lbrace => {
                level.operators += 1;
                let around = level.around + level.operators + level.openers;
                outer.push(std::mem::replace(&mut level, Level { around, ..Level::default() }));
            }
            T::Rpar | T::Rsqb | T::Rbrace => {
                if let Some(parent) = outer.pop() {
                    level = Level { inner: parent.inner.max(level.depth()), ..parent };
                }
            }
            T::Name | T::Int | T::Float | T::String | T::Comment | T::NonLogicalNewline => {}
            _ => level.operators += 1,
        }
        if indents > MAX_INDENTS || outer.len() > MAX_BRACKETS || level.around + level.depth() > MAX_DEPTH {
            return true;
        }
    }
}
