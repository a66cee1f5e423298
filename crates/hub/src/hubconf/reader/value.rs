//! What reading can know about a Python value.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use ruff_python_ast::{Expr, Stmt};

/// Longer strings and sequences are not followed. Without a limit, `a = a + a` would double on each line.
const MAX_LEN: usize = 1 << 16;

#[derive(Clone)]
pub(crate) enum Value {
    Callable(Rc<Callable>),
    /// A module of the repository, by its index.
    Module(usize),
    /// Something from outside the repository, by its dotted name.
    Foreign(Rc<str>),
    /// A module from outside the repository: like `Foreign`, but surely not callable.
    ForeignModule(Rc<str>),
    /// A string, or a path.
    Text(Rc<str>),
    /// An integer or a truth value.
    Int(i64),
    None,
    /// A list or tuple.
    Sequence(Rc<[Value]>),
    /// Anything else that is surely not callable.
    Data,
    Unknown,
}

/// A function or class.
pub(crate) struct Callable {
    /// Shared by all aliases, since `f.__doc__ = …` changes it for all.
    pub(crate) doc: RefCell<Option<Rc<str>>>,
    pub(crate) methods: HashMap<String, Value>,
}

impl Value {
    pub(crate) fn function(body: &[Stmt]) -> Self {
        Self::documented(docstring(body))
    }

    pub(crate) fn documented(doc: Option<Rc<str>>) -> Self {
        Self::Callable(Rc::new(Callable { doc: doc.into(), methods: HashMap::new() }))
    }

    pub(crate) fn class(body: &[Stmt]) -> Self {
        let methods = body.iter().filter_map(Stmt::as_function_def_stmt);
        let methods = methods.map(|method| (method.name.to_string(), Self::function(&method.body))).collect();
        Self::Callable(Rc::new(Callable { doc: docstring(body).into(), methods }))
    }

    pub(crate) fn text(text: &str) -> Self {
        if text.len() > MAX_LEN { Self::Data } else { Self::Text(text.into()) }
    }

    /// Keeps two levels of nesting, so that no value is deep.
    pub(crate) fn sequence(mut items: Vec<Self>) -> Self {
        let is_sequence = |item: &Self| matches!(item, Self::Sequence(_));
        for item in &mut items {
            if matches!(item, Self::Sequence(inner) if inner.len() > 64 || inner.iter().any(is_sequence)) {
                *item = Self::Data;
            }
        }
        if items.len() > MAX_LEN { Self::Data } else { Self::Sequence(items.into()) }
    }

    pub(crate) fn from_truth(truth: Option<bool>) -> Self {
        truth.map_or(Self::Data, |truth| Self::Int(truth.into()))
    }

    /// `None` if reading cannot tell. A list may have been changed in ways that are not followed.
    pub(crate) fn truth(&self) -> Option<bool> {
        match self {
            Self::Callable(_) | Self::Module(_) => Some(true),
            Self::Text(text) => Some(!text.is_empty()),
            Self::Int(number) => Some(*number != 0),
            Self::None => Some(false),
            _ => None,
        }
    }

    pub(crate) fn is_undecided(&self) -> bool {
        matches!(self, Self::Foreign(_) | Self::Unknown)
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// What is known of a value that is one of these two. A callable wins, and `self` before `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        match (self, other) {
            (found @ Self::Callable(_), _) | (_, found @ Self::Callable(_)) => found,
            (found @ Self::Module(_), _) | (_, found @ Self::Module(_)) => found,
            (first, second) if first.is_undecided() || second.is_undecided() => Self::Unknown,
            // The longer one, for an `__all__` that grows under a condition.
            (Self::Sequence(first), Self::Sequence(second)) => {
                Self::Sequence(if first.len() < second.len() { second } else { first })
            }
            _ => Self::Data,
        }
    }

    /// The work of copying its contents.
    pub(crate) fn cost(&self) -> usize {
        match self {
            Self::Text(text) | Self::Foreign(text) => text.len() / 16,
            Self::Sequence(items) => items.iter().map(|item| 1 + item.cost()).sum(),
            _ => 0,
        }
    }
}

fn docstring(body: &[Stmt]) -> Option<Rc<str>> {
    match &*body.first()?.as_expr_stmt()?.value {
        Expr::StringLiteral(literal) => Some(literal.value.to_str().into()),
        _ => None,
    }
}
