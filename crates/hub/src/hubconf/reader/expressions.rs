//! What can be known of an expression without running it.

use std::cmp::Ordering;
use std::path::Path;

use ruff_python_ast::{self as ast, BoolOp, CmpOp, Expr, Number, Operator, UnaryOp};

use super::value::Value;
use super::{Reader, Scope};
use crate::error::Result;

/// The version that conditions on `sys.version_info` see.
const PYTHON: [i64; 3] = [3, 12, 0];

impl Reader {
    pub(crate) fn evaluate(&mut self, scope: Scope, expression: &Expr) -> Result<Value> {
        let value = match expression {
            Expr::Name(name) => match self.modules[scope.module].names.get(name.id.as_str()) {
                Some(value) => value.clone(),
                None => Value::Foreign(format!("builtins.{}", name.id).into()),
            },
            Expr::Attribute(attribute) => {
                let owner = self.evaluate(scope, &attribute.value)?;
                self.attribute(&owner, &attribute.attr)
            }
            Expr::Subscript(item) => {
                self.evaluate(scope, &item.value)?.item(self.evaluate(scope, &item.slice)?)
            }
            Expr::Call(call) => self.call(scope, call)?,
            Expr::Lambda(_) => Value::documented(None),
            Expr::Named(named) => {
                let value = self.evaluate(scope, &named.value)?;
                self.assign(scope, &named.target, value.clone())?;
                value
            }
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                self.items(scope, elts)?.map_or(Value::Data, Value::sequence)
            }
            Expr::If(choice) => match self.evaluate(scope, &choice.test)?.truth() {
                Some(truth) => self.evaluate(scope, if truth { &choice.body } else { &choice.orelse })?,
                None => self.evaluate(scope, &choice.body)?.or(self.evaluate(scope, &choice.orelse)?),
            },
            Expr::BoolOp(chain) => self.logic(scope, chain)?,
            Expr::BinOp(binary) => self.binary(scope, &binary.left, binary.op, &binary.right)?,
            Expr::UnaryOp(unary) => match (unary.op, self.evaluate(scope, &unary.operand)?) {
                (UnaryOp::Not, operand) => Value::from_truth(operand.truth().map(|truth| !truth)),
                (UnaryOp::USub, Value::Int(number)) => Value::Int(number.saturating_neg()),
                _ => Value::Data,
            },
            Expr::Compare(compare) => match (&*compare.ops, &*compare.comparators) {
                ([operator], [right]) => {
                    let left = self.evaluate(scope, &compare.left)?;
                    let right = self.evaluate(scope, right)?;
                    Value::from_truth(left.compare(*operator, &right))
                }
                _ => Value::Data,
            },
            Expr::StringLiteral(literal) => Value::text(literal.value.to_str()),
            Expr::NumberLiteral(ast::ExprNumberLiteral { value: Number::Int(number), .. }) => {
                number.as_i64().map_or(Value::Data, Value::Int)
            }
            Expr::BooleanLiteral(literal) => Value::Int(literal.value.into()),
            Expr::NoneLiteral(_) => Value::None,
            Expr::Await(_) | Expr::Starred(_) => Value::Unknown,
            _ => Value::Data,
        };
        self.spend(1 + value.cost())?;
        Ok(value)
    }

    pub(crate) fn attribute(&self, owner: &Value, name: &str) -> Value {
        match (owner, name) {
            (Value::Module(module), _) => {
                self.modules[*module].names.get(name).cloned().unwrap_or(Value::Unknown)
            }
            (Value::Foreign(owner) | Value::ForeignModule(owner), _) => match (&**owner, name) {
                ("typing" | "typing_extensions", "TYPE_CHECKING") => Value::Int(0),
                ("sys", "version_info") => Value::sequence(PYTHON.map(Value::Int).into()),
                _ => Value::Foreign(format!("{owner}.{name}").into()),
            },
            (Value::Callable(callable), "__doc__") => {
                callable.doc.borrow().clone().map_or(Value::None, Value::Text)
            }
            (Value::Callable(callable), _) => callable.methods.get(name).cloned().unwrap_or(Value::Unknown),
            (Value::Sequence(_), "major") => owner.clone().item(Value::Int(0)),
            (Value::Sequence(_), "minor") => owner.clone().item(Value::Int(1)),
            (Value::Text(path), "parent") => parent(path),
            _ => Value::Unknown,
        }
    }

    pub(crate) fn binary(
        &mut self,
        scope: Scope,
        left: &Expr,
        operator: Operator,
        right: &Expr,
    ) -> Result<Value> {
        Ok(self.evaluate(scope, left)?.apply(operator, self.evaluate(scope, right)?))
    }

    /// `None` if a `*` spreads something unknown.
    fn items(&mut self, scope: Scope, expressions: &[Expr]) -> Result<Option<Vec<Value>>> {
        let mut items = Vec::new();
        for expression in expressions {
            match expression {
                Expr::Starred(spread) => match self.evaluate(scope, &spread.value)? {
                    Value::Sequence(more) => items.extend_from_slice(&more),
                    _ => return Ok(None),
                },
                _ => items.push(self.evaluate(scope, expression)?),
            }
        }
        Ok(Some(items))
    }

    /// `and` and `or`, which give one of their operands.
    fn logic(&mut self, scope: Scope, chain: &ast::ExprBoolOp) -> Result<Value> {
        let decisive = chain.op == BoolOp::Or;
        let mut value = Value::Unknown;
        let mut in_doubt = false;
        for operand in &chain.values {
            value = self.evaluate(scope, operand)?;
            match value.truth() {
                Some(truth) if truth == decisive => return Ok(value),
                truth => in_doubt |= truth.is_none(),
            }
        }
        Ok(if in_doubt { Value::Unknown } else { value })
    }

    /// Knows `partial`, and the calls with which files build a path for `sys.path`.
    fn call(&mut self, scope: Scope, call: &ast::ExprCall) -> Result<Value> {
        let arguments = self.items(scope, &call.arguments.args)?.unwrap_or_default();
        let function = match &*call.func {
            Expr::Attribute(method) => match (self.evaluate(scope, &method.value)?, method.attr.as_str()) {
                (path @ Value::Text(_), "resolve" | "absolute" | "as_posix") => return Ok(path),
                (path @ Value::Text(_), "joinpath") => return Ok(join(path, arguments)),
                (owner, name) => self.attribute(&owner, name),
            },
            function => self.evaluate(scope, function)?,
        };
        let (Value::Foreign(function), Some((first, rest))) = (function, arguments.split_first()) else {
            return Ok(Value::Unknown);
        };
        Ok(match (&*function, first) {
            ("functools.partial", Value::Callable(wrapped)) => {
                Value::documented(wrapped.doc.borrow().clone())
            }
            ("functools.partial", _) => Value::documented(None),
            ("os.path.dirname", Value::Text(path)) => parent(path),
            (
                "os.path.abspath" | "os.path.realpath" | "os.path.normpath" | "builtins.str",
                Value::Text(_),
            )
            | ("builtins.list" | "builtins.tuple", Value::Sequence(_)) => first.clone(),
            ("os.path.join" | "pathlib.Path", _) => join(first.clone(), rest.into()),
            _ => Value::Unknown,
        })
    }
}

impl Value {
    pub(crate) fn apply(self, operator: Operator, right: Self) -> Self {
        match (self, operator, right) {
            (Self::Text(left), Operator::Add, Self::Text(right)) => Self::text(&format!("{left}{right}")),
            (Self::Text(left), Operator::Div, Self::Text(right)) => path(&Path::new(&*left).join(&*right)),
            (Self::Sequence(left), Operator::Add, Self::Sequence(right)) => {
                Self::sequence([left, right].concat())
            }
            (Self::Text(_) | Self::Int(_) | Self::Sequence(_) | Self::Data, ..) => Self::Data,
            _ => Self::Unknown,
        }
    }

    fn item(self, index: Self) -> Self {
        let (Self::Sequence(items), Self::Int(index)) = (self, index) else { return Self::Unknown };
        let index = usize::try_from(if index < 0 { index + items.len() as i64 } else { index });
        index.ok().and_then(|index| items.get(index)).cloned().unwrap_or(Self::Unknown)
    }

    fn compare(&self, operator: CmpOp, other: &Self) -> Option<bool> {
        let is_none = || match (self, other) {
            (Self::None, Self::None) => Some(true),
            (_, Self::None) => self.truth().map(|_| false),
            _ => None,
        };
        match operator {
            CmpOp::Is => is_none(),
            CmpOp::IsNot => is_none().map(|is| !is),
            CmpOp::Eq => self.order(other).map(Ordering::is_eq),
            CmpOp::NotEq => self.order(other).map(Ordering::is_ne),
            CmpOp::Lt => self.order(other).map(Ordering::is_lt),
            CmpOp::LtE => self.order(other).map(Ordering::is_le),
            CmpOp::Gt => self.order(other).map(Ordering::is_gt),
            CmpOp::GtE => self.order(other).map(Ordering::is_ge),
            CmpOp::In | CmpOp::NotIn => None,
        }
    }

    fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(left), Self::Int(right)) => Some(left.cmp(right)),
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            (Self::Sequence(left), Self::Sequence(right)) => {
                let mut pairs = left.iter().zip(right.iter()).map(|(left, right)| left.order(right));
                pairs
                    .find(|order| *order != Some(Ordering::Equal))
                    .unwrap_or(Some(left.len().cmp(&right.len())))
            }
            _ => None,
        }
    }
}

fn path(path: &Path) -> Value {
    path.to_str().map_or(Value::Data, Value::text)
}

fn parent(of: &str) -> Value {
    Path::new(of).parent().map_or(Value::Data, path)
}

fn join(base: Value, parts: Vec<Value>) -> Value {
    parts.into_iter().fold(base, |path, part| path.apply(Operator::Div, part))
}
