//! What top-level statements do to a module's names.

use ruff_python_ast::{self as ast, ExceptHandler, Expr, Operator, Stmt};

use super::value::Value;
use super::{Reach, Reader, Scope};
use crate::error::Result;

/// Whether a statement surely raises an exception.
pub(crate) type Raises = bool;

impl Reader {
    /// Goes on after an exception, so that one missing module does not hide all entry points.
    pub(crate) fn block(&mut self, scope: Scope, body: &[Stmt]) -> Result<Raises> {
        body.iter().try_fold(false, |raises, statement| Ok(raises | self.statement(scope, statement)?))
    }

    fn statement(&mut self, scope: Scope, statement: &Stmt) -> Result<Raises> {
        match statement {
            // Decorators are taken to give a callable with the same docstring.
            Stmt::FunctionDef(function) => self.bind(scope, &function.name, Value::function(&function.body)),
            Stmt::ClassDef(class) => self.bind(scope, &class.name, Value::class(&class.body)),
            Stmt::Import(import) => return self.import(scope, import),
            Stmt::ImportFrom(import) => return self.import_from(scope, import),
            Stmt::Assign(assign) => {
                let value = self.evaluate(scope, &assign.value)?;
                for target in &assign.targets {
                    self.assign(scope, target, value.clone())?;
                }
            }
            Stmt::AnnAssign(ast::StmtAnnAssign { target, value: Some(value), .. }) => {
                let value = self.evaluate(scope, value)?;
                self.assign(scope, target, value)?;
            }
            Stmt::AugAssign(assign) => {
                let value = self.binary(scope, &assign.target, assign.op, &assign.value)?;
                self.assign(scope, &assign.target, value)?;
            }
            Stmt::TypeAlias(alias) => self.assign(scope, &alias.name, Value::Data)?,
            Stmt::Delete(delete) => delete.targets.iter().for_each(|target| self.delete(scope, target)),
            Stmt::Expr(line) => self.effect(scope, &line.value)?,
            Stmt::If(choice) => return self.choose(scope, choice),
            Stmt::Try(attempt) => return self.attempt(scope, attempt),
            Stmt::With(with) => {
                for target in with.items.iter().filter_map(|item| item.optional_vars.as_deref()) {
                    self.assign(scope, target, Value::Unknown)?;
                }
                // It may be `suppress(ImportError)`.
                self.until_raised(Scope { guarded: true, ..scope }, &with.body)?;
            }
            Stmt::For(each) => {
                // The variable outlives the loop.
                let last = match self.evaluate(scope, &each.iter)? {
                    Value::Sequence(items) => items.last().cloned(),
                    _ => None,
                };
                let body_scope = if last.is_some() { scope } else { scope.at_most(Reach::Maybe) };
                self.assign(body_scope, &each.target, last.unwrap_or(Value::Unknown))?;
                self.block(body_scope, &each.body)?;
                self.block(scope.at_most(Reach::Maybe), &each.orelse)?;
            }
            Stmt::While(repeat) => {
                if self.evaluate(scope, &repeat.test)?.truth() != Some(false) {
                    self.block(scope.at_most(Reach::Maybe), &repeat.body)?;
                }
                self.block(scope.at_most(Reach::Maybe), &repeat.orelse)?;
            }
            Stmt::Match(choice) => {
                for case in choice.cases.iter().rev() {
                    self.block(scope.at_most(Reach::Maybe), &case.body)?;
                }
            }
            Stmt::Raise(_) => return Ok(true),
            _ => {}
        }
        Ok(false)
    }

    fn until_raised(&mut self, scope: Scope, body: &[Stmt]) -> Result<Raises> {
        for statement in body {
            if self.statement(scope, statement)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn choose(&mut self, scope: Scope, choice: &ast::StmtIf) -> Result<Raises> {
        let others = choice.elif_else_clauses.iter().map(|clause| (clause.test.as_ref(), &clause.body));
        let mut possible = Vec::new();
        for (test, body) in [(Some(&*choice.test), &choice.body)].into_iter().chain(others) {
            match test.map_or(Ok(Value::Int(1)), |test| self.evaluate(scope, test))?.truth() {
                Some(false) => {}
                Some(true) if possible.is_empty() => return self.block(scope, body),
                truth => {
                    possible.push(body);
                    if truth.is_some() {
                        break;
                    }
                }
            }
        }
        // Backwards, so that the first branch has the last word.
        for body in possible.into_iter().rev() {
            self.block(scope.at_most(Reach::Maybe), body)?;
        }
        Ok(false)
    }

    fn attempt(&mut self, scope: Scope, attempt: &ast::StmtTry) -> Result<Raises> {
        let raised = self.until_raised(Scope { guarded: true, ..scope }, &attempt.body)?;
        let mut raises =
            if raised { attempt.handlers.is_empty() } else { self.block(scope, &attempt.orelse)? };
        for ExceptHandler::ExceptHandler(handler) in attempt.handlers.iter().rev() {
            match (raised, attempt.handlers.len()) {
                (true, 1) => raises = self.block(scope, &handler.body)?,
                (true, _) => drop(self.block(scope.at_most(Reach::Maybe), &handler.body)?),
                (false, _) => drop(self.block(scope.at_most(Reach::AsFallback), &handler.body)?),
            }
        }
        Ok(self.block(scope, &attempt.finalbody)? || raises)
    }

    pub(crate) fn assign(&mut self, scope: Scope, target: &Expr, value: Value) -> Result<()> {
        match target {
            Expr::Name(name) => self.bind(scope, &name.id, value),
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                let items = if let Value::Sequence(items) = &value { &items[..] } else { &[] };
                let star = elts.iter().position(Expr::is_starred_expr);
                for (place, target) in elts.iter().enumerate() {
                    let index = match star {
                        Some(star) if place > star => items.len().checked_sub(elts.len() - place),
                        _ => Some(place),
                    };
                    let item = index.and_then(|index| items.get(index));
                    self.assign(scope, target, item.cloned().unwrap_or(Value::Unknown))?;
                }
            }
            Expr::Starred(rest) => self.assign(scope, &rest.value, Value::Data)?,
            Expr::Attribute(attribute) => match self.evaluate(scope, &attribute.value)? {
                Value::Callable(callable) if &attribute.attr == "__doc__" => match value {
                    Value::Text(doc) => drop(callable.doc.replace(Some(doc))),
                    Value::None => drop(callable.doc.take()),
                    _ => {}
                },
                Value::Module(module) => self.bind(Scope { module, ..scope }, &attribute.attr, value),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn delete(&mut self, scope: Scope, target: &Expr) {
        match target {
            Expr::Name(name) if scope.reach == Reach::Surely => {
                self.modules[scope.module].names.remove(name.id.as_str());
            }
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                elts.iter().for_each(|target| self.delete(scope, target));
            }
            _ => {}
        }
    }

    /// An expression on a line of its own. What matters are changes to lists: `__all__` and `sys.path`.
    fn effect(&mut self, scope: Scope, expression: &Expr) -> Result<()> {
        let Some((call, method)) =
            expression.as_call_expr().and_then(|call| Some((call, call.func.as_attribute_expr()?)))
        else {
            return self.evaluate(scope, expression).map(drop);
        };
        let Some(last) = call.arguments.args.last() else { return Ok(()) };
        let list = self.evaluate(scope, &method.value)?;
        let argument = self.evaluate(scope, last)?;
        let changed = match (list, method.attr.as_str()) {
            (Value::Foreign(name), "append" | "insert" | "extend") if &*name == "sys.path" => {
                self.extend_search_path(&argument);
                return Ok(());
            }
            (list @ Value::Sequence(_), "append" | "insert") => {
                list.apply(Operator::Add, Value::sequence(vec![argument]))
            }
            (list @ Value::Sequence(_), "extend") => list.apply(Operator::Add, argument),
            (Value::Sequence(items), "remove") if argument.as_text().is_some() => Value::sequence(
                items.iter().filter(|item| item.as_text() != argument.as_text()).cloned().collect(),
            ),
            _ => return Ok(()),
        };
        self.spend(changed.cost())?;
        self.assign(scope, &method.value, changed)
    }
}
