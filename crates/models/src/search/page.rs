//! The hits of a search, for people: a line of text, or a page of thumbnails.

use std::fmt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fatwood_files::printable;
use fatwood_images::Format;
use fatwood_video_io::{Filter, Frame, ReadOptions, Reader};
use maud::{DOCTYPE, PreEscaped, html};
use url::Url;

use super::{Found, Hit};
use crate::{Error, ErrorKind};

/// The longer side of a thumbnail.
const SIDE: usize = 240;
/// The most hits on a page.
const MAX_SHOWN: usize = 1000;
/// The page runs nothing, and loads nothing.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";
const STYLE: &str = "\
:root { color-scheme: light dark; font: 14px/1.4 system-ui, sans-serif }
body { margin: 24px }
h1 { font-size: 20px; overflow-wrap: anywhere }
ol { display: grid; grid-template-columns: repeat(auto-fill, minmax(200px, 1fr)); gap: 20px; padding: 0; list-style: none }
a { color: inherit; text-decoration: none; overflow-wrap: anywhere }
img, .absent { display: block; width: 100%; height: 170px; margin-bottom: 6px; object-fit: contain; background: #8882 }";

impl Found {
    /// Writes an HTML page with a thumbnail of each of the first 1,000 hits, which links to its file. The page needs no
    /// other file.
    pub fn save_page(&self, path: impl AsRef<Path>, title: &str) -> Result<(), Error> {
        let path = path.as_ref();
        if self.hits.len() > MAX_SHOWN {
            log::warn!("the page shows the first {MAX_SHOWN} of {} hits", self.hits.len());
        }
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (printable(title)) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (printable(title)) }
                    ol {
                        @for hit in self.hits.iter().take(MAX_SHOWN) {
                            li { a href=[hit.link()] {
                                @match hit.thumbnail() {
                                    Some(jpeg) => img src={ "data:image/jpeg;base64," (STANDARD.encode(jpeg)) } alt="";,
                                    None => span.absent { "no picture" },
                                }
                                (hit)
                            } }
                        }
                    }
                }
            }
        };
        let failed = |error| Error::new(ErrorKind::Files, error).at(path.display());
        fatwood_files::write(path, page.into_string()).map_err(failed)
    }
}

impl Hit {
    /// A browser plays a video from the hit's time on.
    fn link(&self) -> Option<Url> {
        let mut link = Url::from_file_path(self.input.canonicalize().ok()?).ok()?;
        link.set_fragment(self.time.map(|seconds| format!("t={seconds:.3}")).as_deref());
        Some(link)
    }

    fn thumbnail(&self) -> Option<Vec<u8>> {
        let frame = match self.time.and(self.frame) {
            Some(index) => {
                let mut reader = Reader::open_with(&self.input, &ReadOptions::new().tone_map(true)).ok()?;
                reader.frames(vec![index]).ok()?.next()?.ok()?.frame
            }
            None => Frame::open(&self.input).ok()?,
        };
        let longer = frame.height().max(frame.width()).max(SIDE);
        let size = [frame.height(), frame.width()].map(|side| (side * SIDE).div_ceil(longer));
        frame.resize_and_crop(size, Filter::Bicubic, [0, 0], size).ok()?.encode(Format::Jpeg).ok()
    }
}

/// The score and the file, with the time and the frame of a video's. No name can steer a terminal.
impl fmt::Display for Hit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:7.4}  {}", self.score, printable(self.input.display()))?;
        let Some((seconds, frame)) = self.time.zip(self.frame) else { return Ok(()) };
        let tenths = (10.0 * seconds).round() as u64;
        write!(f, " at {}:{:02}.{} (frame {frame})", tenths / 600, tenths / 10 % 60, tenths % 10)
    }
}
