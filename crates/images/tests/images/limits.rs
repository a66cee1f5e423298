use fatwood_images::{Decoder, ErrorKind, Format, Frame};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::orientation::samples;
use crate::support::{assert_refused, card, seeded};
use crate::tiff_file::TiffFile;

#[test]
fn the_caller_chooses_the_limit() {
    for bytes in samples() {
        assert_eq!(Decoder::new().max_pixels(128).decode(&bytes).unwrap().view().len(), 128 * 3);
        let error = Decoder::new().max_pixels(127).decode(&bytes).unwrap_err();
        assert!(error.kind() == ErrorKind::TooLarge && error.to_string().contains("127 pixels"), "{error}");
    }
    let vast = Decoder::new().max_pixels(usize::MAX).decode(b"P5 20000 20000 255\n");
    assert_eq!(vast.unwrap_err().kind(), ErrorKind::TooLarge);
}

#[test]
fn a_small_picture_cannot_have_vast_tiles() {
    let file = TiffFile::new([1, 1], 1, 1, 8).tag(322, [65_520]).tag(323, [65_520]);
    assert_refused(&file.bytes(&[vec![0]]), ErrorKind::InvalidData, "tiles");
}

#[cfg(unix)]
#[test]
fn a_pipe_is_refused_without_waiting() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("camera.png");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let message = Frame::open(&pipe).unwrap_err().to_string();
    assert!(message.contains("camera.png") && message.contains("pipe"), "{message}");
}

proptest! {
    #![proptest_config(seeded(1500))]

    /// A panic that was caught counts too.
    #[test]
    fn damage_never_makes_a_decoder_panic(
        which in any::<Index>(),
        changes in prop::collection::vec((any::<Index>(), prop_oneof![0..9u8, any::<u8>()]), 1..4),
    ) {
        static FILES: std::sync::LazyLock<Vec<Vec<u8>>> = std::sync::LazyLock::new(|| {
            let jpeg = card([8, 8]).encode(Format::Jpeg).unwrap();
            let tiffs = [
                TiffFile::new([4, 5], 6, 3, 8).tag(530, [2, 2]).tag(278, [4]).bytes(&[vec![9; 36]]),
                TiffFile::new([4, 5], 3, 1, 2).tag(320, 0..12).tag(259, [32773]).bytes(&[vec![249, 7]]),
                TiffFile::new([2, 2], 2, 3, 4).tag(284, [2]).tag(322, [4]).tag(323, [2]).bytes(&vec![vec![7; 4]; 3]),
                TiffFile::new([2, 7], 0, 1, 1).tag(259, [4]).bytes(&[vec![0x2f, 0x78]]),
                TiffFile::new([8, 8], 6, 3, 8).tag(259, [7]).bytes(&[jpeg]),
            ];
            tiffs.iter().cycle().take(20).cloned().chain(samples()).collect()
        });
        let mut bytes = which.get(&FILES).clone();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        match Decoder::new().max_pixels(1 << 12).decode(&bytes) {
            Ok(frame) => prop_assert!((1..=1 << 12).contains(&(frame.height() * frame.width()))),
            Err(error) => prop_assert!(!error.to_string().contains("the decoder failed"), "{}", error),
        }
    }
}
