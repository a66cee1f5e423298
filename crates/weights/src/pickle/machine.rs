//! The stack machine that pickles are written for. Comments name its instructions as `pickletools` does.
//!
//! No instruction copies a container or reserves memory on the pickle's word, so time and memory grow in step
//! with the pickle's length.

use std::collections::HashMap;

use super::{Input, Node, Object, Pickle, Value};
use crate::{Error, Result, limits};

pub(super) fn run<'a>(input: &mut Input<'a>) -> Result<Pickle<'a>> {
    let start = input.position();
    let mut machine = Machine::default();
    for _ in 0..limits::PICKLE_STEPS {
        match input.array()? {
            // STOP
            [b'.'] => {
                let root = machine.pop()?;
                return Ok(Pickle { root, nodes: machine.nodes, len: input.position() - start });
            }
            [opcode] => {
                let made = machine.step(opcode, input)?;
                machine.stack.extend(made);
            }
        }
    }
    Err(Error::too_large(format_args!(
        "its pickle runs past the limit of {} instructions",
        limits::PICKLE_STEPS
    )))
}

#[derive(Default)]
struct Machine<'a> {
    stack: Vec<Value<'a>>,
    /// Heights of the stack, at which runs of values begin.
    marks: Vec<usize>,
    memo: HashMap<usize, Value<'a>>,
    nodes: Vec<Node<'a>>,
}

impl<'a> Machine<'a> {
    /// Carries out one instruction, and returns the value that it pushes, if any.
    fn step(&mut self, opcode: u8, input: &mut Input<'a>) -> Result<Option<Value<'a>>> {
        if let Some(value) = literal(opcode, input)? {
            return Ok(Some(value));
        }
        if let Some(node) = self.construct(opcode, input)? {
            return Ok(Some(self.add(node)));
        }
        match opcode {
            b'h' => return self.recall(input.size(1)?), // BINGET
            b'j' => return self.recall(input.size(4)?), // LONG_BINGET
            b'2' => return self.top().map(Some),        // DUP
            b'q' => self.remember(input.size(1)?)?,     // BINPUT
            b'r' => self.remember(input.size(4)?)?,     // LONG_BINPUT
            0x94 => self.remember(self.memo.len())?,    // MEMOIZE
            b'(' => self.marks.push(self.stack.len()),  // MARK
            b'1' => _ = self.pop_marked()?,             // POP_MARK
            0x95 => _ = input.take(8)?,                 // FRAME
            0x98 => {}                                  // READONLY_BUFFER
            // POP
            b'0' if self.marks.last() == Some(&self.stack.len()) => _ = self.marks.pop(),
            b'0' => _ = self.pop()?,
            // PROTO
            0x80 => {
                if let version @ 6.. = input.size(1)? {
                    return Err(Error::unsupported(format_args!(
                        "pickle protocol {version} is not supported"
                    )));
                }
            }
            // APPEND
            b'a' => self.pop_n(1).and_then(|items| self.append(items))?,
            // APPENDS, ADDITEMS
            b'e' | 0x90 => self.pop_marked().and_then(|items| self.append(items))?,
            // SETITEM
            b's' => self.pop_n(2).and_then(|items| self.assign(&items))?,
            // SETITEMS
            b'u' => self.pop_marked().and_then(|items| self.assign(&items))?,
            // BUILD
            b'b' => {
                let state = self.pop()?;
                if let Some(Node::Object(object)) = self.top_node()? {
                    object.state = state;
                }
            }
            _ => {
                let at = input.position() - 1;
                return Err(invalid(&format!("the unknown instruction {opcode:#04x} at byte {at}")));
            }
        }
        Ok(None)
    }

    /// The instructions that make a node.
    fn construct(&mut self, opcode: u8, input: &mut Input<'a>) -> Result<Option<Node<'a>>> {
        Ok(Some(match opcode {
            b')' => Node::Tuple(Vec::new()), // EMPTY_TUPLE
            b']' => Node::List(Vec::new()),  // EMPTY_LIST
            b'}' => Node::Dict(Vec::new()),  // EMPTY_DICT
            0x8f => Node::Set(Vec::new()),   // EMPTY_SET
            0x85..=0x87 => Node::Tuple(self.pop_n(usize::from(opcode - 0x84))?), // TUPLE1 to TUPLE3
            b't' => Node::Tuple(self.pop_marked()?), // TUPLE
            0x91 => Node::Set(self.pop_marked()?), // FROZENSET
            b'Q' => Node::Persistent(self.pop()?), // BINPERSID
            b'c' => Node::Global(input.line()?, input.line()?), // GLOBAL
            // STACK_GLOBAL
            0x93 => match (self.pop()?, self.pop()?) {
                (Value::Text(name), Value::Text(module)) => Node::Global(module, name),
                _ => return Err(invalid("a global without a name")),
            },
            // REDUCE, NEWOBJ, NEWOBJ_EX
            b'R' | 0x81 | 0x92 => {
                if opcode == 0x92 {
                    let _keywords = self.pop()?;
                }
                let args = self.pop()?;
                call(self.pop()?, args, opcode == 0x81)
            }
            // OBJ, for Python 2's old-style classes
            b'o' => {
                let mut items = self.pop_marked()?.into_iter();
                let class = items.next().ok_or_else(|| invalid("an object without a class"))?;
                call(class, self.add(Node::Tuple(items.collect())), false)
            }
            _ => return Ok(None),
        }))
    }

    fn add(&mut self, node: Node<'a>) -> Value<'a> {
        self.nodes.push(node);
        Value::Node(self.nodes.len() - 1)
    }

    fn append(&mut self, new: Vec<Value<'a>>) -> Result<()> {
        match self.top_node()? {
            Some(Node::List(items) | Node::Set(items)) => items.extend(new),
            Some(Node::Object(object)) => object.items.extend(new),
            _ => return Err(invalid("items for something that is no list")),
        }
        Ok(())
    }

    fn assign(&mut self, keys_and_values: &[Value<'a>]) -> Result<()> {
        let (pairs, []) = keys_and_values.as_chunks() else { return Err(invalid("a key without a value")) };
        let entries = match self.top_node()? {
            Some(Node::Dict(entries)) => entries,
            Some(Node::Object(object)) => &mut object.entries,
            _ => return Err(invalid("keys for something that is no dict")),
        };
        entries.extend(pairs.iter().map(|&[key, value]| (key, value)));
        Ok(())
    }

    fn remember(&mut self, slot: usize) -> Result<()> {
        self.memo.insert(slot, self.top()?);
        Ok(())
    }

    fn recall(&self, slot: usize) -> Result<Option<Value<'a>>> {
        self.memo.get(&slot).map(|&value| Some(value)).ok_or_else(|| invalid("a reference to nothing"))
    }

    /// Where the top `count` values begin. They may not reach below the last mark.
    fn start_of(&self, count: usize) -> Result<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let start = self.stack.len().checked_sub(count).filter(|&start| start >= floor);
        start.ok_or_else(|| invalid("an instruction that lacks its operands"))
    }

    fn top(&self) -> Result<Value<'a>> {
        Ok(self.stack[self.start_of(1)?])
    }

    fn top_node(&mut self) -> Result<Option<&mut Node<'a>>> {
        Ok(if let Value::Node(index) = self.top()? { self.nodes.get_mut(index) } else { None })
    }

    fn pop(&mut self) -> Result<Value<'a>> {
        Ok(self.stack.remove(self.start_of(1)?))
    }

    fn pop_n(&mut self, count: usize) -> Result<Vec<Value<'a>>> {
        let start = self.start_of(count)?;
        Ok(self.stack.drain(start..).collect())
    }

    fn pop_marked(&mut self) -> Result<Vec<Value<'a>>> {
        let start = self.marks.pop().ok_or_else(|| invalid("a run of values with no beginning"))?;
        Ok(self.stack.drain(start..).collect())
    }
}

/// The instructions that carry their whole value.
fn literal<'a>(opcode: u8, input: &mut Input<'a>) -> Result<Option<Value<'a>>> {
    Ok(Some(match opcode {
        b'N' => Value::None,                                           // NONE
        0x88 | 0x89 => Value::Bool(opcode == 0x88),                    // NEWTRUE, NEWFALSE
        b'K' => Value::Int(u8::from_le_bytes(input.array()?).into()),  // BININT1
        b'M' => Value::Int(u16::from_le_bytes(input.array()?).into()), // BININT2
        b'J' => Value::Int(i32::from_le_bytes(input.array()?).into()), // BININT
        0x8a => integer(input.counted(1)?),                            // LONG1
        0x8b => integer(input.counted(4)?),                            // LONG4
        b'G' => Value::Float(f64::from_be_bytes(input.array()?)),      // BINFLOAT
        // SHORT_BINUNICODE, SHORT_BINBYTES, SHORT_BINSTRING
        0x8c | b'C' | b'U' => Value::Text(input.counted(1)?),
        // BINUNICODE, BINBYTES, BINSTRING
        b'X' | b'B' | b'T' => Value::Text(input.counted(4)?),
        // BINUNICODE8, BINBYTES8, BYTEARRAY8
        0x8d | 0x8e | 0x96 => Value::Text(input.counted(8)?),
        // INT, in decimal, which Python 2 wrote for an `int` beyond 32 bits under every protocol
        b'I' => {
            let number = str::from_utf8(input.line()?).ok().and_then(|digits| digits.parse().ok());
            Value::Int(number.ok_or_else(|| invalid("an integer that is none"))?)
        }
        // EXT1, EXT2, EXT4: globals by a number that only the writing process knew
        0x82..=0x84 => input.take(1 << (opcode - 0x82)).map(|_| Value::Opaque)?,
        _ => return Ok(None),
    }))
}

fn integer(bytes: &[u8]) -> Value<'_> {
    let negative = bytes.last().is_some_and(|&byte| byte >= 0x80);
    let mut wide = [if negative { 0xff } else { 0 }; 8];
    let Some(low) = wide.get_mut(..bytes.len()) else { return Value::BigInt(bytes) };
    low.copy_from_slice(bytes);
    Value::Int(i64::from_le_bytes(wide))
}

fn call<'a>(callee: Value<'a>, args: Value<'a>, by_new: bool) -> Node<'a> {
    let items = Vec::new();
    let entries = Vec::new();
    Node::Object(Box::new(Object { callee, args, by_new, state: Value::None, items, entries }))
}

fn invalid(what: &str) -> Error {
    Error::damaged(format_args!("its pickle has {what}"))
}
