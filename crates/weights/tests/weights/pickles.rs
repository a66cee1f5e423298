//! Pickles that today's PyTorch would not write: old ones, and hostile ones.

use fatwood_weights::ErrorKind::{Damaged, DuplicateName, TooLarge};
use fatwood_weights::{Result, Weights};

use crate::support::*;

fn open(instructions: &[&[u8]]) -> Result<Weights> {
    open_bytes(&checkpoint(instructions, &[1.0, 2.0, 3.0, 4.0]))
}

fn four() -> Vec<u8> {
    tensor(4, 0, &[4], &[1])
}

/// Doubles the value on the stack `times` over: `x = (x, x)`.
fn doubled(times: usize) -> Vec<u8> {
    b"2\x86".repeat(times)
}

#[test]
fn a_tensor_saved_alone_is_called_tensor() {
    assert_eq!(names(&open(&[&four()]).unwrap()), ["tensor"]);
}

#[test]
fn numbers_and_strings_are_named_as_tensors_are() {
    let half = b"U\x03acccnumpy.core.multiarray\nscalar\ncnumpy\ndtype\nU\x02f8\x85RK\x03U\x01<\x86b\
                 c_codecs\nencode\nX\x09\0\0\0\0\0\0\0\0\0\xc3\xa0?\x85R\x86R";
    let arguments = b"U\x04argscargparse\nNamespace\n)\x81}U\x03amp\x88sb";
    let plain = b"U\x05epochK\x07U\x05names](U\x03catU\x03dogeU\x04bestG\x7f\xf0\0\0\0\0\0\0U\x04noneN";
    let mixed = [b"U\x04pair", &four()[..], b"K\x02\x86"].concat();
    let weights = open(&[b"}(", half, arguments, plain, &mixed, b"u"]).unwrap();
    let wanted = r#"{"acc":0.5,"args.amp":true,"best":"inf","epoch":7,"names":["cat","dog"],"pair.1":2}"#;
    assert_eq!(serde_json::to_string(weights.values()).unwrap(), wanted);
    assert!(fatwood_weights::Info::from(&weights).to_string().contains("\nepoch = 7\n"));
}

#[test]
fn a_compiled_module_has_the_keys_of_its_state_dict() {
    let wrapper = b"ctorch._dynamo.eval_frame\nOptimizedModule\ncnet\nNet\n)\x81}(U\x0b_parameters}U\x01w";
    let rest = b"sU\x08_buffers}U\x08_modules}ubN\x86R";
    assert_eq!(names(&open(&[wrapper, &four(), rest]).unwrap()), ["_orig_mod.w"]);
}

#[test]
fn nothing_is_run() {
    let folder = folder();
    let marker = folder.path().join("marker");
    let call = [b"cos\nmkdir\n", &text(marker.to_str().unwrap())[..], b"\x85R"].concat();
    assert_eq!(names(&open(&[b"(", &call, &four(), b"t"]).unwrap()), ["1"]);
    assert!(!marker.exists());
}

#[test]
fn python_2_and_early_pytorch_are_understood() {
    let big_key = [b"I139876543210000\n", &four()[..]].concat();
    let old_style_object = b"U\x01o(c__main__\nOptions\no}b";
    let parameter = [b"U\x01pctorch.nn.parameter\nParameter\n", &four()[..], b"\x85R"].concat();
    let variable =
        [b"U\x01vctorch.autograd.variable\nVariable\n)\x81(", &four()[..], b"NN\x88\x89tb"].concat();
    // A tensor that is an object of its class, on a storage that is the middle two elements of another.
    let part = b"U\x01tctorch\nFloatTensor\n)R((U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x04\
                 U\x011K\x01K\x02\x87tQK\x00ctorch\nSize\nK\x02\x85\x85RK\x01\x85tb";
    let weights = open(&[b"}(", &big_key, old_style_object, &parameter, &variable, part, b"u"]).unwrap();
    assert_eq!(names(&weights), ["139876543210000", "p", "v", "t"]);
    assert_eq!(weights.get("t").unwrap().to_array::<f32>().unwrap().as_slice().unwrap(), [2.0, 3.0]);
}

#[test]
fn an_object_as_a_key_is_replaced_by_its_position() {
    assert_eq!(names(&open(&[b"}(U\x01aN", &four(), &four(), b"u"]).unwrap()), ["1"]);
}

#[test]
fn two_paths_to_one_name_are_an_error() {
    let result = open(&[b"}(", &text("a.\n"), &four(), &text("a"), b"}", &text("\n"), &four(), b"su"]);
    assert_fails(result, DuplicateName, &["`a.\\n`"]);
}

#[test]
fn a_cycle_is_followed_once() {
    let weights = open(&[b"}q\x00(U\x04selfh\x00U\x01w", &four(), b"U\x04list]h\x00au"]).unwrap();
    assert_eq!(names(&weights), ["w"]);
}

#[test]
fn a_wrapper_around_itself_is_an_error() {
    let result = open(&[b"ctorch._utils\n_rebuild_parameter\n]q\x00Rq\x01h\x00h\x01a0"]);
    assert_fails(result, Damaged, &["malformed"]);
}

#[test]
fn exponential_sharing_is_skipped_without_tensors_and_refused_with_them() {
    assert_eq!(names(&open(&[&four(), b"]", &doubled(100), b"\x86"]).unwrap()), ["0"]);
    assert_eq!(open(&[&four(), &doubled(8)]).unwrap().len(), 256);
    assert_fails(open(&[&four(), &doubled(100)]), TooLarge, &["flatten"]);
    // Every path leads back to the root, so none can be written off as empty.
    assert_fails(open(&[b"]2", &doubled(100), b"a"]), TooLarge, &["flatten"]);
}

#[test]
fn a_long_key_cannot_be_multiplied() {
    let result = open(&[b"}", &text(&"k".repeat(100_000)), &four(), &doubled(12), b"s"]);
    assert_fails(result, TooLarge, &["flatten"]);
}

#[test]
fn nesting_is_limited_and_never_overflows_the_stack() {
    assert_eq!(open(&[&four(), &[0x85; 128]]).unwrap().len(), 1);
    assert_fails(open(&[&four(), &[0x85; 129]]), TooLarge, &["nested", "128"]);
    assert_fails(open(&[&four(), &vec![0x85; 200_000]]), TooLarge, &["nested"]);
}

#[test]
fn a_view_must_lie_within_its_storage() {
    let outside = [tensor(4, 1, &[4], &[1]), tensor(4, 0, &[2, 2], &[3, 1]), tensor(5, 0, &[4], &[1])];
    for view in outside.iter().chain([&tensor(4, i64::MAX, &[], &[])]) {
        assert_fails(open(&[view]), Damaged, &["`tensor`", "does not fit its storage"]);
    }
    assert_fails(open(&[&tensor(4, 3, &[4], &[-1])]), Damaged, &["malformed"]);
    assert_fails(open(&[&tensor(4, 0, &[4], &[i64::MAX])]), Damaged, &["strides"]);
    assert_fails(open(&[&tensor(4, 0, &[2, 2], &[1])]), Damaged, &["strides"]);
}

#[test]
fn a_shape_cannot_claim_more_than_the_file_justifies() {
    assert_eq!(open(&[&tensor(4, 0, &[1 << 20, 4], &[0, 1])]).unwrap().get("tensor").unwrap().len(), 4 << 20);
    assert_fails(open(&[&tensor(4, 0, &[1 << 40], &[0])]), TooLarge, &["expand"]);
    assert_fails(open(&[&tensor(4, 0, &[1 << 24], &[0]), &doubled(3)]), TooLarge, &["expand"]);
    assert_fails(open(&[&tensor(4, 0, &[0, 1 << 62, 1 << 62], &[1; 3])]), TooLarge, &["shape"]);
    assert_fails(open(&[&tensor(4, 0, &[1; 65], &[1; 65])]), TooLarge, &["65 dimensions"]);
}

#[test]
fn broken_instructions_are_errors() {
    let cases: [(&[u8], &str); 7] = [
        (b"\x8e\xff\xff\xff\xff\xff\xff\xff\xff", "cut off"),
        (b"j\xff\xff\xff\xff", "reference"),
        (b"N(\x85", "operands"),
        (b"t", "no beginning"),
        (b"}(Nu", "without a value"),
        (b"NNa", "no list"),
        (b"\xfe", "0xfe"),
    ];
    for (instructions, cause) in cases {
        assert_fails(open(&[instructions]), Damaged, &[cause]);
    }
}
