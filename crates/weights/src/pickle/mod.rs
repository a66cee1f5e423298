//! Python's pickle format, read as data.
//!
//! A pickle is a program that builds values and calls functions. Here a call only leaves a record, an
//! [`Object`], for a reader to recognise or pass over. Containers live in one flat list and refer to each other
//! by position, so sharing costs nothing, cycles leak nothing, and dropping never recurses.

mod input;
mod machine;

pub(crate) use input::Input;

/// A value that is small enough to copy, or the position of a [`Node`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    None,
    Bool(bool),
    Int(i64),
    /// An integer beyond `i64`, in little-endian two's complement.
    BigInt(&'a [u8]),
    Float(f64),
    /// `str` or `bytes`, which Python 2 did not tell apart.
    Text(&'a [u8]),
    Node(usize),
    /// A value that no reader needs.
    Opaque,
}

pub(crate) type Pair<'a> = (Value<'a>, Value<'a>);

pub(crate) enum Node<'a> {
    Tuple(Vec<Value<'a>>),
    List(Vec<Value<'a>>),
    Set(Vec<Value<'a>>),
    Dict(Vec<Pair<'a>>),
    /// A class, function or constant, by its module and name.
    Global(&'a [u8], &'a [u8]),
    /// Something kept outside the pickle, by the id that its writer chose.
    Persistent(Value<'a>),
    Object(Box<Object<'a>>),
}

/// The result of a call that was never made, with all that the pickle went on to put into it.
pub(crate) struct Object<'a> {
    pub(crate) callee: Value<'a>,
    /// A tuple.
    pub(crate) args: Value<'a>,
    /// Whether the arguments were for `__new__`, as a named tuple's fields are.
    pub(crate) by_new: bool,
    /// The attributes, usually as a dict.
    pub(crate) state: Value<'a>,
    /// What was appended, as to a list.
    pub(crate) items: Vec<Value<'a>>,
    /// What was assigned by key, as to a dict.
    pub(crate) entries: Vec<Pair<'a>>,
}

/// Everything that one pickle built.
pub(crate) struct Pickle<'a> {
    pub(crate) root: Value<'a>,
    pub(crate) nodes: Vec<Node<'a>>,
    /// The bytes that it took.
    pub(crate) len: usize,
}

impl<'a> Value<'a> {
    pub(crate) fn size(self) -> Option<usize> {
        if let Self::Int(number) = self { number.try_into().ok() } else { None }
    }

    pub(crate) fn text(self) -> Option<&'a [u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl<'a> Pickle<'a> {
    /// Reads one pickle, and leaves `input` just after it.
    pub(crate) fn read(input: &mut Input<'a>) -> crate::Result<Self> {
        machine::run(input)
    }

    pub(crate) fn node(&self, value: Value<'a>) -> Option<&Node<'a>> {
        if let Value::Node(index) = value { self.nodes.get(index) } else { None }
    }

    /// The items of a tuple or list.
    pub(crate) fn sequence(&self, value: Value<'a>) -> Option<&[Value<'a>]> {
        if let Node::Tuple(items) | Node::List(items) = self.node(value)? { Some(items) } else { None }
    }

    pub(crate) fn object(&self, value: Value<'a>) -> Option<&Object<'a>> {
        if let Node::Object(object) = self.node(value)? { Some(object) } else { None }
    }

    /// The module and name of a global.
    pub(crate) fn global(&self, value: Value<'a>) -> Option<(&'a [u8], &'a [u8])> {
        if let Node::Global(module, name) = *self.node(value)? { Some((module, name)) } else { None }
    }

    /// The items of the tuple or list that an object was made from, as in `set([1])` or `torch.Size((1,))`.
    pub(crate) fn wrapped_sequence(&self, value: Value<'a>) -> Option<&[Value<'a>]> {
        self.sequence(*self.sequence(self.object(value)?.args)?.first()?)
    }
}
