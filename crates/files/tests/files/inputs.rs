use std::fs;
use std::io::ErrorKind::{FileTooLarge, IsADirectory, NotFound, ResourceBusy, Unsupported};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;

use fatwood_files::{NewFile, Reservation, check_apart, open, printable, read, write};
use tempfile::tempdir;

use crate::{assert_refused, make_pipe, names};

#[test]
fn only_regular_files_within_the_limit_are_read() {
    let folder = tempdir().unwrap();
    let [file, pipe, link] = ["file", "pipe.png", "link"].map(|name| folder.path().join(name));
    assert_refused(open(&file), NotFound, "");
    fs::write(&file, "four").unwrap();
    assert_eq!(read(&file, 4).unwrap(), b"four");
    assert_refused(read(&file, 3), FileTooLarge, "over 3 bytes");
    make_pipe(&pipe);
    symlink(&pipe, &link).unwrap();
    assert_refused(open(&pipe), Unsupported, "pipe or device");
    assert_refused(read(&link, u64::MAX), Unsupported, "pipe or device");
    assert_refused(open(folder.path()), IsADirectory, "folder");
}

#[test]
fn a_pipe_from_the_shell_is_read_within_the_limit() {
    let passed = |limit| {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"four").unwrap();
        drop(writer);
        read(format!("/dev/fd/{}", reader.as_raw_fd()), limit)
    };
    assert_eq!(passed(4).unwrap(), b"four");
    assert_refused(passed(3), FileTooLarge, "over 3 bytes");
}

#[test]
fn an_input_is_known_under_any_name() {
    let folder = tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::write(at("input"), "kept").unwrap();
    fs::write(at("twin"), "kept").unwrap();
    fs::hard_link(at("input"), at("hard")).unwrap();
    symlink("input", at("soft")).unwrap();
    symlink(".", at("here")).unwrap();
    symlink("missing/../input", at("detour")).unwrap();
    for name in ["input", "./input", "hard", "soft", "here/input", "missing/../input", "detour"] {
        assert_refused(check_apart(at(name), [at("absent"), at("input")]), ResourceBusy, "replace the input");
    }
    assert_refused(check_apart(at("here"), [folder.path()]), ResourceBusy, "replace the input");
    for name in ["twin", "absent"] {
        check_apart(at(name), [at("absent"), at("input")]).unwrap();
    }
}

#[test]
fn a_reserved_file_that_was_wanted_as_an_input_is_not_replaced() {
    let folder = tempdir().unwrap();
    let [wanted, link, other] = ["wanted", "link", "other"].map(|name| folder.path().join(name));
    fs::write(&wanted, "kept").unwrap();
    fs::write(&other, "old").unwrap();
    symlink(&wanted, &link).unwrap();
    let reservations = [&wanted, &other].map(Reservation::new);
    let begun = NewFile::create(&wanted).unwrap();
    assert_refused(open(&link), ResourceBusy, "both an input and the output");
    assert_refused(begun.commit(), ResourceBusy, "both");
    assert_refused(write(&wanted, "new"), ResourceBusy, "both");
    write(&other, "new").unwrap();
    drop(reservations);
    assert_eq!(read(&link, 9).unwrap(), b"kept");
    assert_eq!(names(folder.path()), ["link", "other", "wanted"]);
}

#[test]
fn text_cannot_steer_a_terminal() {
    let shown = printable("caf\u{e9}\n\x1b]0;x\x07\u{9b}\u{202e}\u{2028}").to_string();
    assert_eq!(shown, r"café\n\u{1b}]0;x\u{7}\u{9b}\u{202e}\u{2028}");
    assert_eq!(printable(&shown).to_string(), shown);
    assert_eq!(format!("{:4}|", printable('\t')), r"\t  |");
}
