//! Copies of the inputs with their boxes drawn on them.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::path::{self, Path, PathBuf};

use fatwood_files::{check_apart, check_writable};
use fatwood_images::{Format, Frame, Mark, distinct_colour, draw_boxes};
use fatwood_video_io::{Channels, DrawOptions, WriteOptions, Writer, draw_on_clip, is_video_path};

use super::sorting::numbered;
use crate::inputs::Failure;
use crate::pictures::Place;
use crate::{Detection, Error, ErrorKind};

const SEVERAL: &str = "there are several inputs to draw on; name a folder, such as boxes/";

/// An input, and whether it is a video.
type Input<'a> = (&'a Path, bool);

#[derive(Debug)]
pub(super) struct Drawer {
    path: PathBuf,
    target: Target,
    /// For each frame of the video that is coming, its number and its boxes. It is read again and drawn on at its end.
    marks: Vec<(usize, Vec<Mark>)>,
}

#[derive(Debug)]
enum Target {
    /// With the copy's name for each input, if those are known beforehand.
    Folder(HashMap<PathBuf, PathBuf>),
    Picture,
    /// For one video, or for pictures as its frames.
    Clip(Option<Box<Writer>>),
    /// A file that has been written.
    Full,
}

impl Drawer {
    /// Refuses before the work whatever the `known` inputs show to be impossible.
    pub(super) fn new(path: &Path, known: Option<&[Input]>) -> Result<Self, Error> {
        let inputs = known.unwrap_or_default();
        let has_video = inputs.iter().any(|&(_, is_video)| is_video);
        let extension = path.extension().filter(|_| !path.to_string_lossy().ends_with(path::is_separator));
        let target = match extension.filter(|_| !path.is_dir()) {
            None => {
                check_writable(path.join("file")).map_err(|error| refusal(path, error))?;
                Target::Folder(plan(path, inputs)?)
            }
            Some(_) if is_video_path(path) => {
                if has_video && inputs.len() > 1 {
                    return Err(refusal(path, SEVERAL));
                }
                drop(clip_writer(path)?);
                Target::Clip(None)
            }
            Some(extension) if Format::for_writing(extension).is_err() => {
                let fault =
                    "boxes are drawn to a .jpg, .png, .webp, .bmp or .tiff, to a video, or into a folder";
                return Err(refusal(path, fault));
            }
            Some(_) if inputs.len() > 1 => return Err(refusal(path, SEVERAL)),
            Some(_) if has_video => {
                return Err(refusal(path, "a video is drawn to a video, such as boxes.mp4"));
            }
            Some(_) => {
                check_writable(path).map_err(|error| refusal(path, error))?;
                Target::Picture
            }
        };
        check_apart(path, inputs.iter().map(|(input, _)| input)).map_err(|error| refusal(path, error))?;
        Ok(Self { path: path.into(), target, marks: Vec::new() })
    }

    /// Draws on a picture's `frame`, or notes the boxes of a video's.
    pub(super) fn take(
        &mut self,
        place: &Place,
        frame: Option<Frame>,
        boxes: &[Detection],
    ) -> Result<(), Error> {
        let input = &place.origin.path;
        let marks: Vec<_> = boxes.iter().map(mark).collect();
        if let Some(mut frame) = frame {
            draw_boxes(&mut frame.view_mut(), &marks);
            let Target::Clip(writer) = &mut self.target else {
                return Ok(frame.save(self.destination((input, false))?)?);
            };
            let writer = match writer {
                Some(writer) => writer,
                None => writer.insert(clip_writer(&self.path)?.into()),
            };
            return writer.push(&frame.view()).map_err(|error| Error::from(error).at(input.display()));
        }
        let Some(span) = place.span else { return Ok(()) };
        if span.is_first {
            self.marks.clear();
        }
        self.marks.push((span.first_frame, marks));
        if span.is_last {
            let output = self.destination((input, true))?;
            // A frame that the network did not see shows the boxes of the one that stands for it.
            draw_on_clip(input, output, &DrawOptions::new(), |index, mut frame| {
                let after = self.marks.partition_point(|&(first, _)| first <= index);
                draw_boxes(&mut frame, &self.marks[after.saturating_sub(1)].1);
            })?;
        }
        Ok(())
    }

    /// Completes a video that is made of pictures.
    pub(super) fn finish(self) -> Result<(), Failure> {
        let Target::Clip(Some(writer)) = self.target else { return Ok(()) };
        writer.finish().map_err(|error| Failure { path: self.path, error: error.into() })
    }

    fn destination(&mut self, input @ (path, is_video): Input) -> Result<PathBuf, Error> {
        match (&self.target, is_video) {
            (Target::Folder(planned), _) => Ok(planned.get(path).cloned().unwrap_or_else(|| {
                // Any file that is there may be an input whose name is still to come.
                first_free(&self.path.join(copy_name(input)), |name| name.symlink_metadata().is_err())
            })),
            (Target::Picture, false) | (Target::Clip(None), true) => {
                check_apart(&self.path, [path]).map_err(|error| refusal(&self.path, error))?;
                self.target = Target::Full;
                Ok(self.path.clone())
            }
            _ => Err(refusal(&self.path, SEVERAL).at(path.display())),
        }
    }
}

/// A name in `folder` for each input. They keep their subfolders, from the deepest folder that has them all.
fn plan(folder: &Path, inputs: &[Input]) -> Result<HashMap<PathBuf, PathBuf>, Error> {
    let home_of = |input: &Path| path::absolute(input).ok()?.parent()?.canonicalize().ok();
    let homes: Vec<_> = inputs.iter().map(|(input, _)| home_of(input).filter(|_| input.is_file())).collect();
    let mut root = homes.iter().flatten().next().cloned().unwrap_or_default();
    for home in homes.iter().flatten() {
        while !home.starts_with(&root) && root.pop() {}
    }
    let originals: HashSet<_> = inputs.iter().filter_map(|(input, _)| input.canonicalize().ok()).collect();
    let all_homes: HashSet<_> = homes.iter().flatten().collect();
    let mut taken = HashSet::new();
    let mut planned = HashMap::new();
    for (&input, home) in inputs.iter().zip(&homes) {
        let within =
            home.as_ref().and_then(|home| home.strip_prefix(&root).ok()).filter(|it| it.is_relative());
        let wanted = folder.join(within.unwrap_or(Path::new(""))).join(copy_name(input));
        if wanted.canonicalize().is_ok_and(|wanted| originals.contains(&wanted)) {
            return Err(refusal(&wanted, "the drawing would replace this input; choose another folder"));
        }
        // A file among the inputs is an original too, not an earlier drawing.
        let is_among_inputs = home_of(&wanted).is_some_and(|home| all_homes.contains(&home));
        let is_original = |name: &Path| is_among_inputs && name.symlink_metadata().is_ok();
        let copy = first_free(&wanted, |name| !is_original(name) && taken.insert(name.to_owned()));
        planned.insert(input.0.into(), copy);
    }
    Ok(planned)
}

/// The input's own, with the extension of a format that can be written.
fn copy_name((input, is_video): Input) -> PathBuf {
    let name = Path::new(input.file_name().filter(|&name| name != "-").unwrap_or("picture".as_ref()));
    match name.extension().is_some_and(|extension| Format::for_writing(extension).is_ok()) {
        _ if is_video => name.with_extension("mp4"),
        true => name.into(),
        false => name.with_extension("jpg"),
    }
}

fn first_free(wanted: &Path, mut is_free: impl FnMut(&Path) -> bool) -> PathBuf {
    (1..).map(|number| numbered(wanted, number)).find(|name| is_free(name)).expect("numbers never run out")
}

/// A tracked object keeps its colour. A name that the font cannot show gives way to the class's number.
fn mark(Detection { index, label, prob, bounds, id }: &Detection) -> Mark {
    let name = if Mark::can_show(label) { label.clone() } else { format!("class {index}") };
    match id {
        Some(id) => Mark::new(*bounds, format!("{name} #{id}"), distinct_colour(*id as usize)),
        None => Mark::new(*bounds, format!("{name} {prob:.2}"), distinct_colour(*index)),
    }
}

fn clip_writer(path: &Path) -> Result<Writer, Error> {
    Ok(Writer::create(path, &WriteOptions::new().channels(Channels::Last))?)
}

fn refusal(path: &Path, fault: impl Display) -> Error {
    Error::new(ErrorKind::Files, fault.to_string()).at(path.display())
}
