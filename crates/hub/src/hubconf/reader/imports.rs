//! Following `import` statements inside the repository.

use std::path::PathBuf;

use ruff_python_ast::{StmtImport, StmtImportFrom};

use super::statements::Raises;
use super::value::Value;
use super::{Module, Reach, Reader, Scope, source};
use crate::error::{Error, ErrorKind, Result};
use crate::hubconf::is_public;

/// Files being read, one inside the other.
const MAX_DEPTH: usize = 100;
const MAX_MODULES: usize = 10_000;
const MAX_SEARCH_FOLDERS: usize = 32;

impl Reader {
    pub(crate) fn import(&mut self, scope: Scope, import: &StmtImport) -> Result<Raises> {
        for alias in &import.names {
            let module = self.module(scope, &alias.name)?;
            let top = alias.name.split('.').next().unwrap_or_default();
            match (module, &alias.asname) {
                (None, _) => return Ok(true),
                (Some(module), Some(name)) => self.bind(scope, name, module),
                (Some(_), None) => {
                    let package = self.module(scope, top)?.unwrap_or(Value::Data);
                    self.bind(scope, top, package);
                }
            }
        }
        Ok(false)
    }

    pub(crate) fn import_from(&mut self, scope: Scope, import: &StmtImportFrom) -> Result<Raises> {
        let from = self.absolute_name(scope, import);
        let module = from.as_ref().map_or(Ok(None), |from| self.module(scope, from))?;
        let mut raises = false;
        for alias in &import.names {
            if &alias.name == "*" {
                self.import_all(scope, module.as_ref(), from.as_deref().unwrap_or("."))?;
                raises |= module.is_none();
                continue;
            }
            let value = match &module {
                Some(Value::Module(module)) => self.member(scope, *module, &alias.name)?,
                Some(foreign) => Some(self.attribute(foreign, &alias.name)),
                None => None,
            };
            raises |= value.is_none();
            // What is missing may be built on installation. Under a guard, the handler has the say.
            if let Some(value) = value.or((!scope.guarded).then_some(Value::Unknown)) {
                self.bind(scope, alias.asname.as_ref().unwrap_or(&alias.name), value);
            }
        }
        Ok(raises)
    }

    /// Takes in the folders of the repository that a file adds to `sys.path`.
    pub(crate) fn extend_search_path(&mut self, added: &Value) {
        let added = if let Value::Sequence(items) = added { items } else { std::slice::from_ref(added) };
        for folder in added.iter().take(MAX_SEARCH_FOLDERS).filter_map(Value::as_text) {
            if let Ok(folder) = self.root.join(folder).canonicalize()
                && folder.starts_with(&self.root)
                && !self.search_path.contains(&folder)
                && self.search_path.len() < MAX_SEARCH_FOLDERS
            {
                self.search_path.push(folder);
            }
        }
    }

    /// `None` if the dots lead out of the top package.
    fn absolute_name(&self, scope: Scope, import: &StmtImportFrom) -> Option<String> {
        let Module { name, folders, .. } = &self.modules[scope.module];
        let mut parts = Vec::new();
        if import.level > 0 {
            parts.extend(name.split('.'));
            // One dot in a package's `__init__.py` is the package itself.
            let up = import.level as usize - usize::from(!folders.is_empty());
            parts.truncate(parts.len().checked_sub(up).filter(|&kept| kept > 0)?);
        }
        parts.extend(import.module.as_ref().map(|module| module.as_str()));
        Some(parts.join("."))
    }

    fn import_all(&mut self, scope: Scope, from: Option<&Value>, from_name: &str) -> Result<()> {
        let Some(&Value::Module(module)) = from else {
            if from.is_some() || !scope.guarded {
                self.note_gap(
                    scope.module,
                    format!("it imports * from {from_name}, which is not in the repository"),
                );
            }
            return Ok(());
        };
        let Module { names, gap, .. } = &self.modules[module];
        let listed = match names.get("__all__") {
            Some(Value::Sequence(items)) => {
                items.iter().map(|item| item.as_text().map(String::from)).collect()
            }
            _ => None,
        };
        let gap = match (&listed, names.contains_key("__all__")) {
            (None, true) => {
                Some(format!("{from_name} computes its __all__, so all its public names are taken"))
            }
            _ => gap.clone(),
        };
        let work = names.get("__all__").map_or(0, Value::cost) + names.len();
        let exported: Vec<String> =
            listed.unwrap_or_else(|| names.keys().filter(|name| is_public(name)).cloned().collect());
        self.spend(work + exported.iter().map(|name| name.len() / 16).sum::<usize>())?;
        for name in exported {
            let value = self.member(scope, module, &name)?;
            self.bind(scope, &name, value.unwrap_or(Value::Unknown));
        }
        if let Some(gap) = gap {
            self.note_gap(scope.module, gap);
        }
        Ok(())
    }

    /// What `from module import name` gives, or `None` if it surely fails.
    fn member(&mut self, scope: Scope, module: usize, name: &str) -> Result<Option<Value>> {
        if let Some(value) = self.modules[module].names.get(name) {
            return Ok(Some(value.clone()));
        }
        if let Some(submodule) = self.load(scope, Some(module), name)? {
            return Ok(Some(Value::Module(submodule)));
        }
        let Module { names, gap, .. } = &self.modules[module];
        Ok((gap.is_some() || names.contains_key("__getattr__")).then_some(Value::Unknown))
    }

    /// Imports a module and its parents. `None` if it is missing from a package of the repository.
    fn module(&mut self, scope: Scope, name: &str) -> Result<Option<Value>> {
        let mut module = None;
        for part in name.split('.') {
            module = match (self.load(scope, module, part)?, module) {
                (None, None) => return Ok(Some(Value::ForeignModule(name.into()))),
                (None, Some(_)) => return Ok(None),
                (found, _) => found,
            };
        }
        Ok(module.map(Value::Module))
    }

    /// Finds the module `part` in `parent` or on the search path, and reads it unless that was begun before.
    fn load(&mut self, scope: Scope, parent: Option<usize>, part: &str) -> Result<Option<usize>> {
        let (name, folders) = match parent.map(|parent| &self.modules[parent]) {
            Some(parent) => (format!("{}.{part}", parent.name), &parent.folders),
            None => (part.into(), &self.search_path),
        };
        if let Some(&module) = self.imported.get(&name) {
            return Ok(Some(module));
        }
        let Some((file, folders)) = find(folders, part) else { return Ok(None) };
        if self.depth >= MAX_DEPTH || self.modules.len() >= MAX_MODULES {
            let limits = format!("{MAX_DEPTH} nested imports or {MAX_MODULES} modules");
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("hubconf.py reaches {name} beyond the limit of {limits}"),
            ));
        }
        let module = self.modules.len();
        self.imported.insert(name.clone(), module);
        self.modules.push(Module { name, folders, ..Module::default() });
        if let Some(file) = file {
            match source::parse(&file) {
                Ok(body) => self.read_file(module, &file, &body, scope.guarded)?,
                // Python would get past this file, so the rest is still worth listing.
                Err(error) if scope.guarded || error.kind() == ErrorKind::TooLarge => {
                    log::warn!("skipping a file: {error}");
                    self.note_gap(module, error.to_string());
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(parent) = parent {
            self.bind(Scope { module: parent, reach: Reach::Surely, ..scope }, part, Value::Module(module));
        }
        Ok(Some(module))
    }
}

/// A module's file, and the folders of its submodules. As in Python, a package comes before a file, and folders
/// without `__init__.py` count only if there is neither.
fn find(folders: &[PathBuf], name: &str) -> Option<(Option<PathBuf>, Vec<PathBuf>)> {
    // A name from `__all__` can be any text.
    if !crate::files::is_plain_name(name) {
        return None;
    }
    let mut bare_folders = Vec::new();
    for folder in folders {
        let package = folder.join(name);
        let init = package.join("__init__.py");
        let file = folder.join(format!("{name}.py"));
        if init.is_file() {
            return Some((Some(init), vec![package]));
        } else if file.is_file() {
            return Some((Some(file), Vec::new()));
        } else if package.is_dir() {
            bare_folders.push(package);
        }
    }
    (!bare_folders.is_empty()).then_some((None, bare_folders))
}
