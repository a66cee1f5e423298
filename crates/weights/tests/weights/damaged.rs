//! Files that are broken, or are not weights, get a message with the cause.

use fatwood_weights::ErrorKind::*;
use fatwood_weights::{Weights, convert};
use zip::CompressionMethod::{Deflated, Stored};

use crate::support::*;

#[test]
fn other_files_are_named_for_what_they_are() {
    let cases: [(&[u8], &str); 9] = [
        (b"", "empty"),
        (b"\xef\xbb\xbf\n <!DOCTYPE html><title>Sign in</title>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        (br#"{"architectures": []}"#, "weight_map"),
        (b"\x80\x04}.", "pickle"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"Entry not found\n", "Entry not found"),
        (&zip(&[("a", "1"), ("b", "2")], Stored), "data.pkl"),
        (&zip(&[("a", zip(&[("b", zip(&[("c", "")], Stored))], Stored))], Stored), "data.pkl"),
    ];
    for (bytes, cause) in cases {
        assert_fails(open_bytes(bytes), NotWeights, &["input", cause]);
    }
    assert_fails(Weights::open(folder().path()), NotWeights, &["folder"]);
    assert_fails(Weights::open(fixture("absent.pth")), NotFound, &["absent.pth"]);
}

#[test]
fn a_cut_off_file_says_so_wherever_it_ends() {
    for name in ["small.zip.pth", "small.legacy.pth", "small.safetensors"] {
        let bytes = fixture_bytes(name);
        for len in (9..bytes.len()).rev().step_by(3) {
            assert_fails(open_bytes(&bytes[..len]), Damaged, &["input", "cut off"]);
        }
    }
    let tar = fixture_bytes("small.tar.pth");
    for len in [300, 600, 1024, 2600] {
        assert_fails(open_bytes(&tar[..len]), Damaged, &["cut off"]);
    }
}

#[test]
fn altered_values_fail_their_checksum_however_they_are_copied() {
    let mut bytes = fixture_bytes("small.zip.pth");
    let values = [1.0, 2.0].map(f32::to_le_bytes).concat();
    let at = bytes.windows(values.len()).position(|window| window == values).unwrap();
    bytes[at] ^= 1;
    let weights = open_bytes(&bytes).unwrap();
    for name in ["weight", "turned", "tail"] {
        assert_fails(weights.get(name).unwrap().to_array::<f32>(), Damaged, &["input", name, "checksum"]);
    }
    assert_fails(weights.verify(), Damaged, &["`weight`", "checksum"]);
    assert!(weights.get("steps").unwrap().to_array::<i64>().is_ok());
    assert!(open_fixture("small.zip.pth").verify().is_ok());

    let folder = folder();
    let input = folder.path().join("input");
    std::fs::write(&input, bytes).unwrap();
    assert_fails(convert(&input, folder.path().join("new/folders/out")), Damaged, &["input", "checksum"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1, "something was left behind");
}

#[test]
fn an_altered_pickle_fails_its_checksum_at_once() {
    let mut bytes = fixture_bytes("small.zip.pth");
    let at = bytes.windows(6).position(|window| window == b"turned").unwrap();
    bytes[at] = b'b';
    assert_fails(open_bytes(&bytes), Damaged, &["checksum"]);
}

#[test]
fn an_archive_with_a_wrong_member_is_refused() {
    let with = |name: &str, content: Option<Vec<u8>>| {
        let name = format!("small.zip/{name}");
        let mut members = unzip(&fixture_bytes("small.zip.pth"));
        members.retain(|(other, _)| *other != name);
        members.extend(content.map(|content| (name, content)));
        open_bytes(&zip(&members, Deflated))
    };
    assert_fails(with("data/1", None), Damaged, &["`steps`", "missing"]);
    assert_fails(with("data/1", Some(vec![0; 15])), Damaged, &["`steps`", "16 bytes of 15"]);
    assert_fails(with("byteorder", Some("middle".into())), Damaged, &["byte order"]);
    assert_fails(with("constants.pkl", Some(Vec::new())), Unsupported, &["TorchScript"]);
    assert_fails(with("data.pkl", Some(vec![b']'; 2 << 20])), TooLarge, &["pickle unpacks"]);
}

#[test]
fn a_safetensors_header_must_account_for_every_byte() {
    let bytes =
        |name, start, end| format!(r#""{name}":{{"dtype":"U8","shape":[2],"data_offsets":[{start},{end}]}}"#);
    let open = |entries: &[String], len| open_bytes(&safetensors(&format!("{{{}}}", entries.join(",")), len));
    assert_eq!(names(&open(&[bytes("b", 2, 4), bytes("a", 0, 2)], 4).unwrap()), ["b", "a"]);
    assert!(open(&[], 0).unwrap().is_empty());
    assert_fails(open(&[bytes("a", 0, 2), bytes("b", 1, 3)], 3), Damaged, &["overlap"]);
    assert_fails(open(&[bytes("a", 1, 3)], 3), Damaged, &["gaps"]);
    assert_fails(open(&[bytes("a", 0, 2)], 5), Damaged, &["3 bytes follow"]);
    assert_fails(open(&[bytes("a", 0, 3)], 3), Damaged, &["`a`", "do not match"]);
    assert_fails(open(&[bytes("a", 0, 2), bytes("a", 2, 4)], 4), DuplicateName, &["`a`"]);
    assert_fails(open(&[bytes("a", 0, 2).replace("U8", "F6_E2M3")], 2), Unsupported, &["F6_E2M3"]);
    assert_fails(open(&[format!(r#""a":{}"#, "[".repeat(100_000))], 0), Damaged, &["header"]);
}

#[test]
fn a_file_that_is_cut_or_written_again_while_it_is_open_gives_an_error() {
    let folder = folder();
    let path = folder.path().join("input");
    let deflated = zip(&unzip(&fixture_bytes("small.zip.pth")), Deflated);
    let names = ["small.zip.pth", "small.legacy.pth", "small.tar.pth", "small.safetensors", "views.zip.pth"];
    for bytes in names.map(fixture_bytes).into_iter().chain([deflated]) {
        for len in [0, bytes.len() / 2, bytes.len()] {
            std::fs::write(&path, &bytes).unwrap();
            let file = std::fs::File::options().write(true).open(&path).unwrap();
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
            let weights = Weights::open(&path).unwrap();
            std::fs::write(&path, vec![0; len]).unwrap();
            for (name, tensor) in weights.iter().filter(|(_, tensor)| !tensor.is_empty()) {
                assert_fails(tensor.to_bytes(), Damaged, &["input", name, "while it was being read"]);
                assert!(tensor.view::<f32>().is_none());
            }
        }
    }
}
