use std::fs::{self, Permissions};
use std::io::ErrorKind::{AlreadyExists, InvalidFilename, IsADirectory, NotADirectory, Unsupported};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use fatwood_files::{
    NewFile, NewFolder, check_extension, check_writable, is_unfinished, replace_entry, write,
};
use tempfile::tempdir;

use crate::{assert_refused, make_pipe, names};

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o7777
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn a_file_and_its_folders_appear_only_when_it_is_committed() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a/b/out");
    check_writable(&path).unwrap();
    let mut file = NewFile::create(&path).unwrap();
    file.write_all(b"half").unwrap();
    assert!(matches!(&names(folder.path())[..], [name] if is_unfinished(name)));
    drop(file);
    assert_eq!(names(folder.path()), [""; 0]);

    write(&path, "whole").unwrap();
    drop(NewFile::create(&path).unwrap());
    assert_eq!(text(&path), "whole");
    assert_eq!(names(&folder.path().join("a/b")), ["out"]);
    fs::write(folder.path().join("plain"), "").unwrap();
    assert_eq!(mode(&path), mode(&folder.path().join("plain")));
}

#[test]
fn a_replaced_file_keeps_its_rights_even_while_it_is_written() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("out");
    for rights in [0o600, 0o640, 0o666, 0o755] {
        fs::write(&path, "old").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(rights)).unwrap();
        let file = NewFile::create(&path).unwrap();
        assert_eq!(mode(&folder.path().join(&names(folder.path())[0])), rights);
        file.commit().unwrap();
        assert_eq!((mode(&path), text(&path)), (rights, String::new()));
    }
}

#[test]
fn links_are_followed_even_to_what_is_not_there_yet() {
    let folder = tempdir().unwrap();
    let at = |name| folder.path().join(name);
    symlink("versions/v1", at("latest")).unwrap();
    symlink("latest", at("current")).unwrap();
    for content in ["first", "second"] {
        write(at("current"), content).unwrap();
        assert_eq!(text(at("versions/v1")), content);
        assert!(at("current").is_symlink() && at("latest").is_symlink());
    }
    replace_entry(at("latest"), |hidden| symlink("elsewhere", hidden)).unwrap();
    assert_eq!(fs::read_link(at("latest")).unwrap(), Path::new("elsewhere"));
    assert_eq!(text(at("versions/v1")), "second");

    symlink("circle", at("circle")).unwrap();
    symlink("missing/../spiral", at("spiral")).unwrap();
    assert!(write(at("circle"), "").is_err() && write(at("spiral"), "").is_err());
}

#[test]
fn what_is_no_file_is_not_replaced() {
    let folder = tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::write(at("file"), "kept").unwrap();
    make_pipe(&at("pipe"));
    assert_refused(check_writable(at("pipe")), Unsupported, "pipe or device");
    assert_refused(check_writable(folder.path()), IsADirectory, "folder");
    assert_refused(check_writable(at("new/")), IsADirectory, "folder");
    assert_refused(check_writable(at("file/a/out")), NotADirectory, "file is not a folder");
    assert_refused(NewFolder::create(at("file")), AlreadyExists, "a file has this name");
    assert_eq!(names(folder.path()), ["file", "pipe"]);
}

#[test]
fn a_name_may_not_claim_another_format() {
    for name in ["a.npy", "a.NPY", "a", ".npz", "a.npy.tmp", "lr0.5", "a.npz/b"] {
        check_extension(name, &["npy"]).unwrap();
    }
    for name in ["a.npz", "a.npy.gz", "a.CSV", "a.h5"] {
        assert_refused(check_extension(name, &["npy"]), InvalidFilename, "end the name in .npy");
    }
}

#[test]
fn a_folders_files_are_replaced_together_or_not_at_all() {
    let root = tempdir().unwrap();
    let folder = root.path().join("new/frames");
    let filled = |names: &[&str], content| {
        let new = NewFolder::create(&folder).unwrap();
        names.iter().for_each(|name| fs::write(new.path().join(name), content).unwrap());
        new
    };
    drop(filled(&["0"], "dropped"));
    assert_eq!(names(root.path()), [""; 0]);
    filled(&["0", "1", "notes"], "old").commit(&[]).unwrap();
    fs::set_permissions(folder.join("0"), Permissions::from_mode(0o600)).unwrap();

    let stale = ["0", "1"].map(|name| folder.join(name));
    assert_refused(filled(&["0", "2", "notes"], "new").commit(&stale), AlreadyExists, "notes is in the way");
    assert_eq!(names(&folder), ["0", "1", "notes"]);
    assert_eq!(text(folder.join("0")), "old");

    filled(&["0"], "new").commit(&stale).unwrap();
    assert_eq!(names(&folder), ["0", "notes"]);
    assert_eq!((text(folder.join("0")), mode(&folder.join("0"))), ("new".into(), 0o600));
}
