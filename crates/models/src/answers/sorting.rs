//! Copies of the inputs, in a folder for each label. Nothing is moved or replaced.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fatwood_files::{NewFile, check_writable, open};

use super::Answer;
use crate::{Error, ErrorKind};

/// The folder for what has none of several labels.
const NO_LABEL: &str = "no label";
/// Well within what file systems allow of a name.
const MAX_NAME_BYTES: usize = 200;

#[derive(Debug)]
pub(super) struct Sorter {
    root: PathBuf,
    namesakes: HashMap<PathBuf, Namesakes>,
}

/// The files of a folder that have one name, but for its number.
#[derive(Debug, Default)]
struct Namesakes {
    tried: usize,
    contents: HashSet<u64>,
}

impl Sorter {
    pub(super) fn new(root: &Path) -> Result<Self, Error> {
        check_writable(root.join(NO_LABEL).join("file"))
            .map_err(|error| Error::new(ErrorKind::Files, error).at(root.display()))?;
        Ok(Self { root: root.into(), namesakes: HashMap::new() })
    }

    pub(super) fn file(&mut self, answer: &Answer) -> Result<(), Error> {
        let labels: Vec<_> = match &answer.labels {
            Some(labels) if !labels.is_empty() => labels.iter().map(String::as_str).collect(),
            Some(_) if !answer.unsure => vec![NO_LABEL],
            _ => vec![answer.best()],
        };
        labels.into_iter().try_for_each(|label| {
            let folder = self.root.join(folder_name(label));
            self.copy(&answer.input, &folder).map_err(|error| {
                let fault = format!("cannot be copied to {}: {error}", folder.display());
                Error::new(ErrorKind::Files, fault).at(answer.input.display())
            })
        })
    }

    /// A name that another file has taken gets a number. A file that is there already is not copied again.
    fn copy(&mut self, file: &Path, folder: &Path) -> io::Result<()> {
        let wanted = folder.join(file.file_name().unwrap_or_default());
        let content = digest(file)?;
        let Namesakes { tried, contents } = self.namesakes.entry(wanted.clone()).or_default();
        while !contents.contains(&content) {
            *tried += 1;
            let path = numbered(&wanted, *tried);
            if path.symlink_metadata().is_ok() {
                contents.extend(digest(&path).ok());
                continue;
            }
            let mut copy = NewFile::create(path)?;
            io::copy(&mut open(file)?, &mut copy)?;
            copy.commit()?;
            contents.insert(content);
        }
        Ok(())
    }
}

/// `a.jpg`, then `a-2.jpg` and so on.
pub(super) fn numbered(path: &Path, number: usize) -> PathBuf {
    if number == 1 {
        return path.into();
    }
    let mut name = OsString::from(path.file_stem().unwrap_or_default());
    name.push(format!("-{number}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

fn digest(path: &Path) -> io::Result<u64> {
    let mut file = open(path)?;
    let mut hasher = DefaultHasher::new();
    let mut chunk = Vec::new();
    while (&mut file).take(1 << 20).read_to_end(&mut chunk)? > 0 {
        hasher.write(&chunk);
        chunk.clear();
    }
    Ok(hasher.finish())
}

/// A label comes from a model's files, and must stay one visible name on any system.
fn folder_name(label: &str) -> String {
    let is_unfit = |c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c);
    let name = label[..label.floor_char_boundary(MAX_NAME_BYTES)].trim().replace(is_unfit, "_");
    if name.is_empty() || name.starts_with('.') { format!("_{name}") } else { name }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_label_leads_out_of_the_folder() {
        let names = ["cat", "..", "../../etc", "/root", "C:\\x", " ", "a\nb"].map(super::folder_name);
        assert_eq!(names, ["cat", "_..", "_.._.._etc", "_root", "C__x", "_", "a_b"]);
    }
}
