//! Parts of clips, with their times and their sound.

use fatwood_video_io::{
    ConvertOptions, Cut, DrawOptions, ErrorKind, ReadOptions, Reader, Selection, WriteOptions, convert,
    draw_on_clip, read_frame, read_video, write_video,
};
use ffmpeg_next::{Packet, codec, ffi, format, frame, media};
use tempfile::TempDir;

use crate::support::{assert_fails, cards, names, number, numbers};

const SAMPLE_RATE: i32 = 16_000;

/// A folder with `a.mov`: of 3 s at 20 frames a second, those that `keep` picks, and a tone from 1.5 to 2 s in PCM.
fn recording(keep: impl Fn(i64) -> bool) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let silent = folder.path().join("silent.mov");
    write_video(&silent, &cards(60, [32, 64]), &WriteOptions::new().fps(20.0).encoder_option("g", 1))
        .unwrap();
    let mut input = format::input(&silent).unwrap();
    let mut output = format::output(&folder.path().join("a.mov")).unwrap();
    output.add_stream(None).unwrap().set_parameters(input.stream(0).unwrap().parameters());
    let mut sound = output.add_stream(None).unwrap();
    // SAFETY: the stream is ours and its header is not yet written; these are plain fields.
    unsafe {
        let parameters = &mut *(*sound.as_mut_ptr()).codecpar;
        parameters.codec_type = media::Type::Audio.into();
        parameters.codec_id = codec::Id::PCM_S16LE.into();
        parameters.sample_rate = SAMPLE_RATE;
        ffi::av_channel_layout_default(&raw mut parameters.ch_layout, 2);
    }
    output.write_header().unwrap();
    for (number, (_, picture)) in (0..).zip(input.packets()) {
        let level = |sample: i16| {
            if (30..40).contains(&number) { [9000, -9000][sample as usize / 40 % 2] } else { 0 }
        };
        let samples: Vec<u8> = (0..SAMPLE_RATE as i16 / 10).map(level).flat_map(i16::to_le_bytes).collect();
        for (stream, mut packet) in
            [picture, Packet::copy(&samples)].into_iter().enumerate().skip(usize::from(!keep(number)))
        {
            packet.set_stream(stream);
            packet.set_pts(Some(number));
            packet.set_dts(Some(number));
            packet.set_duration(1);
            packet.rescale_ts((1, 20), output.stream(stream).unwrap().time_base());
            packet.write_interleaved(&mut output).unwrap();
        }
    }
    output.write_trailer().unwrap();
    folder
}

fn copy(folder: &TempDir, from: &str, to: &str, cut: Cut, write: WriteOptions) -> Reader {
    let to = folder.path().join(to);
    convert(folder.path().join(from), &to, &ConvertOptions::new().cut(cut).write(write)).unwrap();
    Reader::open(to).unwrap()
}

/// When the tone starts and ends, in seconds from the first picture, if there is sound. It is in AAC or Vorbis.
fn tone(folder: &TempDir, name: &str) -> Option<[f64; 2]> {
    let mut input = format::input(&folder.path().join(name)).unwrap();
    let pictures = input.streams().best(media::Type::Video).unwrap();
    let start = pictures.start_time() as f64 * f64::from(pictures.time_base());
    let sound = input.streams().best(media::Type::Audio)?;
    let index = sound.index();
    let tick = f64::from(sound.time_base());
    let mut decoder = codec::Context::from_parameters(sound.parameters()).unwrap().decoder().audio().unwrap();
    let mut frame = frame::Audio::empty();
    let mut loud = Vec::new();
    for (_, packet) in input.packets().filter(|(stream, _)| stream.index() == index) {
        decoder.send_packet(&packet).unwrap();
        while decoder.receive_frame(&mut frame).is_ok() {
            let time = |sample: usize| {
                frame.pts().unwrap() as f64 * tick + sample as f64 / f64::from(SAMPLE_RATE) - start
            };
            loud.extend(
                (0..frame.samples()).filter(|&sample| frame.plane::<f32>(0)[sample].abs() > 0.15).map(time),
            );
        }
    }
    Some([loud[0], loud[loud.len() - 1]])
}

#[track_caller]
fn assert_near(found: &[f64], wanted: &[f64], tolerance: f64) {
    let is_near = found.iter().zip(wanted).all(|(found, wanted)| (found - wanted).abs() <= tolerance);
    assert!(is_near && found.len() == wanted.len(), "{found:?} is not {wanted:?}");
}

#[test]
fn a_stretch_keeps_its_sound_in_step_whether_that_is_copied_or_encoded_anew() {
    let folder = recording(|_| true);
    for whole in ["a.mp4", "a.ts"] {
        copy(&folder, "a.mov", whole, Cut::new(), WriteOptions::new());
    }
    for (from, to) in
        [("a.mov", "b.mp4"), ("a.mp4", "b.mp4"), ("a.mp4", "b.mkv"), ("a.mp4", "b.webm"), ("a.ts", "b.mp4")]
    {
        let mut reader = copy(&folder, from, to, Cut::new().start(1.0).end(2.5), WriteOptions::new());
        assert_eq!(numbers(&reader.read(..).unwrap()), (20..50).collect::<Vec<_>>());
        let [start, end] = tone(&folder, to).unwrap();
        assert!((start - 0.5).abs() < 0.02 && (end - 1.0).abs() < 0.02, "{from} to {to}: {start} to {end}");
    }
}

#[test]
fn thinning_keeps_the_speed_and_the_sound() {
    let folder = recording(|_| true);
    for (cut, wanted, fps) in [
        (Cut::new().every(10), vec![0, 10, 20, 30, 40, 50], 2.0),
        (Cut::new().rate(3.0), vec![0, 6, 13, 20, 26, 33, 40, 46, 53], 3.0),
    ] {
        let mut reader = copy(&folder, "a.mov", "b.mp4", cut, WriteOptions::new());
        assert_eq!(numbers(&reader.read(..).unwrap()), wanted);
        assert_near(&[reader.info().fps.unwrap(), reader.info().duration.unwrap()], &[fps, 3.0], 1e-3);
        assert_near(&tone(&folder, "b.mp4").unwrap(), &[1.5, 2.0], 0.01);
    }
    let avi = copy(&folder, "a.mov", "b.avi", Cut::new().every(10), WriteOptions::new().codec("mpeg4"));
    assert_near(avi.times(), &[0.0, 0.5, 1.0, 1.5, 2.0, 2.5], 1e-6);
    let mut faster =
        copy(&folder, "a.mov", "b.mp4", Cut::new().start(0.1).rate(40.0).count(5), WriteOptions::new());
    assert_eq!(numbers(&faster.read(..).unwrap()), [2, 2, 3, 3, 4]);
}

#[test]
fn another_speed_and_picked_frames_have_no_sound() {
    let folder = recording(|_| true);
    for (cut, write, fps) in [
        (Cut::new(), WriteOptions::new().fps(5.0), 5.0),
        (Cut::new(), WriteOptions::new().sound(false), 20.0),
        (Cut::new().frames([40, 30, 35]), WriteOptions::new(), 20.0),
        (Cut::new().frames(Selection::all().every(10)), WriteOptions::new(), 20.0),
    ] {
        assert_eq!(copy(&folder, "a.mov", "b.mp4", cut, write).info().fps, Some(fps));
        assert_eq!(tone(&folder, "b.mp4"), None);
    }
}

#[test]
fn a_varying_rate_and_the_sound_survive_drawing() {
    let folder = recording(|number| number % 7 < 3);
    let at = |name: &str| folder.path().join(name);
    let mut drawn = Vec::new();
    let options = DrawOptions::new().cut(Cut::new().frames(3..));
    draw_on_clip(at("a.mov"), at("b.mp4"), &options, |index, _| drawn.push(index)).unwrap();
    let times: Vec<f64> = (7..60).filter(|n| n % 7 < 3).map(|n| f64::from(n - 7) / 20.0).collect();
    assert_eq!(drawn, (3..3 + times.len()).collect::<Vec<_>>());
    assert_near(Reader::open(at("b.mp4")).unwrap().times(), &times, 1e-4);
    assert_near(&tone(&folder, "b.mp4").unwrap(), &[1.15, 1.65], 0.01);
}

#[test]
fn frames_become_a_picture_or_keep_their_numbers() {
    let folder = recording(|_| true);
    let at = |name: &str| folder.path().join(name);
    copy(&folder, "a.mov", "shot.jpg", Cut::new().start(2.52), WriteOptions::new());
    assert_eq!(number(read_frame(at("shot.jpg"), &ReadOptions::new()).unwrap().view()), 50);
    copy(&folder, "a.mov", "picked", Cut::new().frames([42, 7]), WriteOptions::new().keep_numbers(true));
    assert_eq!(names(&at("picked")), ["07.png", "42.png"]);
    assert_eq!(numbers(&read_video(at("picked"), .., &ReadOptions::new()).unwrap()), [7, 42]);
}

#[test]
fn cuts_that_make_no_sense_are_refused() {
    let folder = recording(|_| true);
    let at = |name: &str| folder.path().join(name);
    for (cut, to, kind, word) in [
        (Cut::new().start(3.0), "b.mp4", ErrorKind::OutOfRange, "lasts 3.000 s"),
        (Cut::new().end(4.0), "b.mp4", ErrorKind::OutOfRange, "lasts 3.000 s"),
        (Cut::new().start(2.0).end(1.0), "b.mp4", ErrorKind::InvalidInput, "not after the start"),
        (Cut::new().end(f64::NAN), "b.mp4", ErrorKind::InvalidInput, "not after the start"),
        (Cut::new().every(0), "b.mp4", ErrorKind::InvalidInput, "stride"),
        (Cut::new().rate(0.0), "b.mp4", ErrorKind::InvalidInput, "rate"),
        (Cut::new().frames([1, 5]).rate(5.0), "b.mp4", ErrorKind::InvalidInput, "one stretch"),
        (Cut::new().every(10).count(7), "b.mp4", ErrorKind::OutOfRange, "only 6"),
        (Cut::new().end(1.0), "b.png", ErrorKind::InvalidInput, "one frame, not 20"),
    ] {
        assert_fails(convert(at("a.mov"), at(to), &ConvertOptions::new().cut(cut)), kind, &[word]);
    }
    assert_eq!(names(folder.path()), ["a.mov", "silent.mov"]);
}
