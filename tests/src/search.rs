//! Searches, and their store.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use fatwood::models::{Classifier, Embedder, ErrorKind, Found, Inputs, Query, Search, to_unit_length};
use fatwood::ndarray::Array3;
use fatwood::trainer::Model;
use fatwood::video_io::Frame;
use fatwood::weights::{Weights, save_with_metadata};
use tempfile::TempDir;

use crate::{assert_close, fixture};

/// Pictures in `photos`, and a store beside them.
struct Place(TempDir);

fn model() -> Embedder {
    Embedder::open(fixture("dinov2-backbone")).unwrap()
}

fn photo(seed: usize) -> Frame {
    let value =
        |(y, x, channel)| ((seed + 1) * (37 + 11 * channel) + (y / 8 * seed + x / 8) * 29_usize) as u8;
    Frame::from_array(Array3::from_shape_fn((32, 32, 3), value)).unwrap()
}

fn below(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

impl Place {
    fn with(count: usize) -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        (0..count).for_each(|seed| place.put(&format!("photos/{seed}.bmp"), seed));
        place.put("query.bmp", 2);
        place
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, seed: usize) {
        photo(seed).save(self.at(name)).unwrap();
    }

    fn query(&self) -> Query {
        Query::Picture(self.at("query.bmp"))
    }

    fn searcher(&self, model: Embedder) -> Search {
        Search::new(model).store_in(self.at("stores"))
    }

    fn search(&self, input: &str) -> Found {
        self.searcher(model()).run(&self.query(), &Inputs::new([self.at(input)])).unwrap()
    }

    /// Searches `photos`, which must read so many files and give what an empty store does.
    #[track_caller]
    fn assert_reads(&self, count: usize) {
        let found = self.search("photos");
        let empty = tempfile::tempdir().unwrap();
        let fresh =
            Search::new(model()).store_in(empty.path()).run(&self.query(), &Inputs::new([self.at("photos")]));
        assert_eq!(found.hits, fresh.unwrap().hits);
        assert_eq!((found.read, found.stored), (count, found.hits.len() - count));
    }

    fn segments(&self) -> Vec<PathBuf> {
        below(&self.at("stores")).iter().flat_map(|store| below(store)).collect()
    }

    fn stored_rows(&self) -> usize {
        self.segments()
            .iter()
            .map(|path| Weights::open(path).unwrap().get("features").unwrap().shape()[0])
            .sum()
    }
}

#[test]
fn hits_are_the_cosines_in_order() {
    let place = Place::with(9);
    let inputs = Inputs::new([place.at("photos")]);
    let mut features = model().embed_all(&inputs).unwrap().features;
    to_unit_length(&mut features);
    let mut wanted: Vec<_> = features.dot(&features.row(2)).into_iter().enumerate().collect();
    wanted.sort_by(|a, b| b.1.total_cmp(&a.1));

    let hits = place.search("photos").hits;
    assert_eq!(hits.len(), 9);
    for (hit, (index, score)) in hits.iter().zip(wanted) {
        assert_eq!((&hit.input, hit.frame), (&place.at(&format!("photos/{index}.bmp")), Some(index)));
        assert_close(&[hit.score], &[score], 1e-6, 1.0, "a score");
    }
    let twice = Inputs::new(["photos", "photos/../photos/2.bmp"].map(|name| place.at(name)));
    let best =
        place.searcher(model()).top(NonZeroUsize::new(3).unwrap()).run(&place.query(), &twice).unwrap();
    assert_eq!((&best.hits[..], best.read), (&hits[..3], 0));
}

#[test]
fn a_second_search_reads_only_what_is_new_or_changed() {
    let place = Place::with(12);
    place.assert_reads(12);
    place.assert_reads(0);
    place.put("photos/more/new.bmp", 20);
    fs::remove_file(place.at("photos/0.bmp")).unwrap();
    place.assert_reads(1);

    // Other pixels, with the same length and the same date.
    let path = place.at("photos/5.bmp");
    let date = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, fs::read(place.at("photos/2.bmp")).unwrap()).unwrap();
    File::options().write(true).open(&path).unwrap().set_modified(date).unwrap();
    place.assert_reads(1);

    // A search of a part leaves the rest alone, and the room of what is gone is given back.
    assert_eq!(place.search("photos/more").stored, 1);
    place.assert_reads(0);
    (6..12).for_each(|seed| fs::remove_file(place.at(&format!("photos/{seed}.bmp"))).unwrap());
    place.assert_reads(0);
    assert_eq!(place.stored_rows(), 6);
    place.assert_reads(0);
}

#[test]
fn other_weights_or_another_size_get_another_store() {
    let place = Place::with(3);
    place.assert_reads(3);
    let backbone = || Classifier::open(fixture("dinov2-backbone")).unwrap();
    let mut changed = backbone();
    changed.network_mut().unwrap().memory_mut().weights_mut()[500] += 1e-3;
    for other in [changed, backbone().with_image_size(12).unwrap()] {
        let search = place.searcher(Embedder::new(other).unwrap());
        let run = || search.run(&place.query(), &Inputs::new([place.at("photos")])).unwrap().read;
        assert_eq!([run(), run()], [3, 0]);
    }
    place.assert_reads(0);
}

#[test]
fn a_bad_file_is_told_and_the_rest_is_kept() {
    let place = Place::with(4);
    fs::write(place.at("photos/9.png"), "no picture").unwrap();
    let search = place.searcher(model());
    let inputs = Inputs::new([place.at("photos")]);
    assert!(search.run(&place.query(), &inputs).unwrap_err().to_string().contains("9.png"));
    let mut failures = 0;
    let found = search.run_with(&place.query(), &inputs, |progress| {
        failures += usize::from(progress.is_err());
        Ok(())
    });
    assert_eq!((found.unwrap().stored, failures), (4, 1));
    let error = search.run(&Query::Text("a dog".into()), &inputs).unwrap_err();
    assert!(error.to_string().contains("reads no words"), "{error}");
}

#[test]
fn no_damage_to_a_store_changes_a_result() {
    let place = Place::with(3);
    let search = place.searcher(model());
    let hits = || search.run(&place.query(), &Inputs::new([place.at("photos")])).map(|found| found.hits);
    let wanted = hits().unwrap();
    let path = place.segments().remove(0);
    let whole = fs::read(&path).unwrap();
    for at in (0..whole.len()).step_by(13) {
        let mut changed = whole.clone();
        changed[at] ^= 0x80 >> (at % 5);
        for bytes in [&changed[..], &whole[..at]] {
            place.segments().iter().for_each(|other| fs::remove_file(other).unwrap());
            fs::write(&path, bytes).unwrap();
            assert_eq!(hits().unwrap(), wanted, "at {at}");
        }
    }
    place.assert_reads(0);
}

#[test]
fn a_store_of_format_1_is_kept_and_a_newer_one_is_refused() {
    let place = Place::with(0);
    let store = below(&fixture("search/1")).remove(0);
    let old = below(&store).remove(0);
    let copy = place.at("stores").join(store.file_name().unwrap()).join(old.file_name().unwrap());
    fs::create_dir_all(copy.parent().unwrap()).unwrap();
    fs::copy(&old, &copy).unwrap();

    // The model still has that key, and the old entries pass their checksums as they are joined to new ones.
    for seed in 0..15 {
        place.put(&format!("photos/{seed}.bmp"), seed);
        assert_eq!(place.search("photos").read, 1);
    }
    let [joined] = &place.segments()[..] else { panic!("{:?}", place.segments()) };
    let [old, new] = [&old, joined].map(|path| Weights::open(path).unwrap());
    assert_eq!(place.stored_rows(), 15 + 12);
    for (key, tensor) in old.iter() {
        let bytes = tensor.to_bytes().unwrap();
        assert!(
            new.get(key).unwrap().to_bytes().unwrap().windows(bytes.len()).any(|part| *part == *bytes),
            "{key}"
        );
    }
    place.assert_reads(0);

    save_with_metadata(&copy, old.iter(), [("fatwood_search", "2")]).unwrap();
    let error = place.searcher(model()).run(&place.query(), &Inputs::new([place.at("photos")])).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("format 2"), "{error}");
    assert!(copy.exists());
}

#[test]
fn a_page_shows_each_hit_and_no_name_is_markup() {
    let place = Place::with(2);
    place.put("photos/<script>\"#.bmp", 7);
    place.search("photos").save_page(place.at("page.html"), "<i>dogs").unwrap();
    let page = fs::read_to_string(place.at("page.html")).unwrap();
    assert_eq!(page.matches("<img src=\"data:image/jpeg;base64,/9j/").count(), 3);
    assert!(
        page.contains("&lt;script&gt;&quot;#.bmp") && page.contains("%3Cscript%3E%22%23.bmp\""),
        "{page}"
    );
    assert!(!page.contains("<script") && !page.contains("<i>"));
}

#[cfg(feature = "video")]
#[test]
fn a_videos_moments_lie_apart() {
    use fatwood::ndarray::{Axis, stack};
    use fatwood::video_io::{Channels, WriteOptions, write_video};

    let place = Place::with(1);
    let frames: Vec<_> = (0..200).map(|index| photo(index / 40).into_array()).collect();
    let clip = stack(Axis(0), &frames.iter().map(|frame| frame.view()).collect::<Vec<_>>()).unwrap();
    let options = WriteOptions::new().channels(Channels::Last).fps(20.0);
    write_video(place.at("photos/clip.mp4"), &clip, &options).unwrap();
    let inputs = Inputs::new([place.at("photos")]);
    let run =
        |apart, inputs: &Inputs| place.searcher(model()).apart(apart).run(&place.query(), inputs).unwrap();

    let all = run(0.0, &inputs);
    assert_eq!((all.hits.len(), all.read), (201, 2));
    assert!((80..120).contains(&all.hits[0].frame.unwrap()));
    let sparse = run(0.0, &inputs.clone().moments());
    assert_eq!((sparse.hits.len(), sparse.read), (1 + 200_usize.div_ceil(3), 1));
    let moments = run(1.0, &inputs);
    assert_eq!((&moments.hits[0], moments.read), (&all.hits[0], 0));
    let mut times: Vec<_> = moments.hits.iter().filter_map(|hit| hit.time).collect();
    times.sort_by(f64::total_cmp);
    assert!(times.len() >= 5 && times.windows(2).all(|pair| pair[1] - pair[0] >= 1.0), "{times:?}");
    moments.save_page(place.at("page.html"), "moments").unwrap();
    let page = fs::read_to_string(place.at("page.html")).unwrap();
    assert!(page.contains("clip.mp4#t=") && !page.contains("no picture"));
}
