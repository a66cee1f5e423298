//! The state of one reading: the modules met so far, and what each name in them stands for.
//!
//! The reader goes through top-level statements in order, as Python would, but works on [`Value`]s and enters
//! no function. Each statement is visited once, so there are no loops to run.

mod expressions;
mod imports;
mod source;
mod statements;
mod value;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Expr, Stmt};

use self::value::Value;
use super::Entries;
use crate::error::{Error, ErrorKind, Result};

/// Expressions evaluated and items copied, over all files.
const MAX_WORK: usize = 10_000_000;

pub(super) struct Reader {
    /// The repository, as an absolute path.
    pub(super) root: PathBuf,
    /// The folders of the repository in which top-level modules are looked for.
    pub(super) search_path: Vec<PathBuf>,
    pub(super) modules: Vec<Module>,
    /// Indexes into `modules`, by dotted name.
    pub(super) imported: HashMap<String, usize>,
    /// How many files are being read, one inside the other.
    pub(super) depth: usize,
    work: usize,
}

#[derive(Default)]
pub(super) struct Module {
    pub(super) name: String,
    /// Where its submodules are. Empty unless it is a package.
    pub(super) folders: Vec<PathBuf>,
    pub(super) names: BTreeMap<String, Value>,
    /// Why it may have names that `names` lacks.
    pub(super) gap: Option<String>,
}

/// Where a statement stands.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub(super) module: usize,
    pub(super) reach: Reach,
    /// Whether Python might get by even if a file imported here is broken.
    pub(super) guarded: bool,
}

/// Whether a statement runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Surely,
    /// Under a condition that reading cannot decide.
    Maybe,
    /// In an `except` that is needed only if something from outside the repository is missing.
    AsFallback,
}

impl Scope {
    pub(super) fn at_most(self, reach: Reach) -> Self {
        Self { reach: self.reach.max(reach), guarded: true, ..self }
    }
}

pub(super) fn read(file: &Path) -> Result<Entries> {
    let root = file.parent().unwrap_or(file);
    let root = root.canonicalize().map_err(Error::io("read", root))?;
    let mut reader = Reader {
        search_path: vec![root.clone(), root.join("src")],
        modules: vec![Module { name: "hubconf".into(), ..Module::default() }],
        imported: HashMap::from([("hubconf".into(), 0)]),
        depth: 0,
        work: 0,
        root,
    };
    let path = reader.root.join("hubconf.py");
    reader.read_file(0, &path, &source::parse(&path)?, false)?;

    let Module { names, gap, .. } = reader.modules.swap_remove(0);
    let mut entries = Entries { file: file.into(), callables: BTreeMap::new(), undecided: Vec::new(), gap };
    for (name, value) in names {
        if let Value::Callable(callable) = value {
            let doc = callable.doc.borrow();
            reader.spend(doc.as_deref().map_or(0, str::len) / 16)?;
            entries.callables.insert(name, doc.as_deref().map(String::from));
        } else if value.is_undecided() {
            entries.undecided.push(name);
        }
    }
    Ok(entries)
}

impl Reader {
    pub(super) fn read_file(
        &mut self,
        module: usize,
        path: &Path,
        body: &[Stmt],
        guarded: bool,
    ) -> Result<()> {
        let mut finder = ComputedNames::default();
        finder.visit_body(body);
        let shown = path.strip_prefix(&self.root).unwrap_or(path).display();
        let Module { name, names, gap, .. } = &mut self.modules[module];
        *gap = finder.means.map(|means| format!("{shown} uses {means}, which can add names as it runs"));
        names.insert("__name__".into(), Value::text(name));
        names.insert("__file__".into(), path.to_str().map_or(Value::Data, Value::text));

        self.depth += 1;
        let outcome = self.block(Scope { module, reach: Reach::Surely, guarded }, body);
        self.depth -= 1;
        outcome.map(drop)
    }

    pub(super) fn bind(&mut self, scope: Scope, name: &str, value: Value) {
        let names = &mut self.modules[scope.module].names;
        let value = match (scope.reach, names.get(name)) {
            (Reach::Surely, _) | (Reach::Maybe, None) => value,
            (Reach::Maybe, Some(old)) => value.or(old.clone()),
            (Reach::AsFallback, Some(old @ (Value::Foreign(_) | Value::Unknown | Value::Int(_)))) => {
                old.clone().or(value)
            }
            (Reach::AsFallback, Some(Value::ForeignModule(_))) if matches!(value, Value::Module(_)) => value,
            (Reach::AsFallback, Some(_)) => return,
            (Reach::AsFallback, None) => Value::Unknown,
        };
        names.insert(name.into(), value);
    }

    pub(super) fn note_gap(&mut self, module: usize, why: String) {
        self.modules[module].gap.get_or_insert(why);
    }

    pub(super) fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work > MAX_WORK {
            let message =
                format!("the hubconf.py in {} takes over {MAX_WORK} steps to read", self.root.display());
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(())
    }
}

/// Looks for the ways in which a module can give itself names that its text does not show.
#[derive(Default)]
struct ComputedNames {
    means: Option<&'static str>,
    in_function: bool,
}

impl Visitor<'_> for ComputedNames {
    fn visit_stmt(&mut self, statement: &Stmt) {
        let outer = self.in_function;
        self.in_function |= statement.is_function_def_stmt();
        visitor::walk_stmt(self, statement);
        self.in_function = outer;
    }

    fn visit_expr(&mut self, expression: &Expr) {
        let is_named =
            |expression: &Expr, name| expression.as_name_expr().is_some_and(|found| found.id == name);
        let means = match expression {
            Expr::Call(call) => match call.func.as_name_expr().map(|name| name.id.as_str()) {
                Some("globals") => Some("globals()"),
                Some("exec") if !self.in_function => Some("exec()"),
                Some("locals" | "vars") if !self.in_function && call.arguments.is_empty() => {
                    Some("locals() or vars()")
                }
                _ => None,
            },
            Expr::Subscript(item) if is_named(&item.slice, "__name__") => Some("sys.modules[__name__]"),
            _ => None,
        };
        self.means = self.means.or(means);
        visitor::walk_expr(self, expression);
    }
}
