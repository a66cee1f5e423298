//! What each kind of Python container holds, and under which keys.

use std::collections::HashSet;

use crate::Result;
use crate::limits::Budget;
use crate::pickle::{Node, Object, Pair, Pickle, Value};

/// The keys and values inside a node, with positions for keys where it is a sequence. None, unless it is a dict,
/// list or tuple of some kind, or a `torch.nn.Module`.
pub(super) fn children<'a>(
    pickle: &Pickle<'a>,
    node: &Node<'a>,
    budget: &mut Budget,
) -> Result<Vec<Pair<'a>>> {
    let mut reader = Reader { pickle, budget };
    match node {
        Node::Tuple(items) | Node::List(items) => reader.numbered(items),
        Node::Dict(_) => reader.entries(Some(node)),
        Node::Object(object) => {
            let mut children = reader.entries(Some(node))?;
            children.extend(reader.items(object)?);
            children.extend(reader.module(object)?);
            Ok(children)
        }
        Node::Set(_) | Node::Global(..) | Node::Persistent(_) => Ok(Vec::new()),
    }
}

/// Pays for everything that it looks at, since one large container may be reached many times.
struct Reader<'p, 'a> {
    pickle: &'p Pickle<'a>,
    budget: &'p mut Budget,
}

impl<'a> Reader<'_, 'a> {
    fn numbered(&mut self, items: &[Value<'a>]) -> Result<Vec<Pair<'a>>> {
        self.budget.spend(items.len())?;
        // Only a node can be or hold a tensor, and a list of losses has millions of other items.
        let nodes = (0..).zip(items).filter(|(_, item)| matches!(item, Value::Node(_)));
        Ok(nodes.map(|(position, &item)| (Value::Int(position), item)).collect())
    }

    /// The entries of a dict or of any subclass.
    fn entries(&mut self, node: Option<&Node<'a>>) -> Result<Vec<Pair<'a>>> {
        let entries = match node {
            Some(Node::Dict(entries)) => entries.clone(),
            Some(Node::Object(object)) => [&self.initial_entries(object)?[..], &object.entries].concat(),
            _ => Vec::new(),
        };
        self.budget.spend(entries.len())?;
        Ok(entries)
    }

    /// A `Counter` is made from a dict, and Python 2's `OrderedDict` from a list of pairs.
    fn initial_entries(&mut self, object: &Object<'a>) -> Result<Vec<Pair<'a>>> {
        let pickle = self.pickle;
        let (Some((b"collections", b"OrderedDict" | b"Counter")), Some(&[first])) =
            (pickle.global(object.callee), pickle.sequence(object.args))
        else {
            return Ok(Vec::new());
        };
        if let Some(Node::Dict(entries)) = pickle.node(first) {
            return Ok(entries.clone());
        }
        let pairs = pickle.sequence(first).unwrap_or_default();
        self.budget.spend(pairs.len())?;
        let pair = |&pair| if let &[key, value] = pickle.sequence(pair)? { Some((key, value)) } else { None };
        Ok(pairs.iter().filter_map(pair).collect())
    }

    /// The items of a named tuple, a result like that of `torch.max`, or a subclass of list.
    fn items(&mut self, object: &Object<'a>) -> Result<Vec<Pair<'a>>> {
        let pickle = self.pickle;
        let args = pickle.sequence(object.args).unwrap_or_default();
        self.numbered(match (pickle.global(object.callee), args) {
            (Some((b"torch.return_types", _)), [fields, ..]) => pickle.sequence(*fields).unwrap_or_default(),
            (_, [_, ..]) if object.by_new => args,
            _ => &object.items,
        })
    }

    /// What `state_dict()` would take from a module: parameters, persistent buffers and submodules.
    fn module(&mut self, object: &Object<'a>) -> Result<Vec<Pair<'a>>> {
        let pickle = self.pickle;
        let Some(Node::Dict(attributes)) = pickle.node(object.state) else {
            // What `torch.compile` returns is made anew from the module that it wraps.
            return Ok(match (pickle.global(object.callee), pickle.sequence(object.args)) {
                (Some((b"torch._dynamo.eval_frame", b"OptimizedModule")), Some(&[module, ..])) => {
                    vec![(Value::Text(b"_orig_mod"), module)]
                }
                _ => Vec::new(),
            });
        };
        self.budget.spend(attributes.len())?;
        let attribute = |name: &str| {
            attributes.iter().find(|(key, _)| key.text() == Some(name.as_bytes())).map(|&(_, value)| value)
        };
        let [Some(parameters), Some(buffers), Some(modules)] =
            ["_parameters", "_buffers", "_modules"].map(attribute)
        else {
            return Ok(Vec::new());
        };
        let transient = self.names(attribute("_non_persistent_buffers_set").unwrap_or(Value::None))?;

        let mut children = self.entries(pickle.node(parameters))?;
        for (key, buffer) in self.entries(pickle.node(buffers))? {
            let name = key.text().unwrap_or_default();
            self.budget.spend(name.len())?;
            if !transient.contains(name) {
                children.push((key, buffer));
            }
        }
        children.extend(self.entries(pickle.node(modules))?);
        Ok(children)
    }

    /// The strings in a set, which before protocol 4 is a call of `set` on a list.
    fn names(&mut self, set: Value<'a>) -> Result<HashSet<&'a [u8]>> {
        let items = match self.pickle.node(set) {
            Some(Node::Set(items)) => items,
            _ => self.pickle.wrapped_sequence(set).unwrap_or_default(),
        };
        let names = items.iter().map(|item| item.text().unwrap_or_default());
        names.map(|name| self.budget.spend(1 + name.len()).map(|()| name)).collect()
    }
}
