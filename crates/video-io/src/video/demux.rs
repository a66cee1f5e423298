//! The packets of a file's video stream, by number.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use fatwood_images::internal::Orientation;
use ffmpeg_next::format::context::{Input, StreamIo};
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::{Dictionary, Packet, Stream, ffi, format, media};

use super::index::{Entry, Index};
use super::{container, failure, side_data};
use crate::{Error, Result};

/// Where a video's bytes come from. Any number of demuxers can read them at once.
#[derive(Clone)]
pub(super) struct Origin {
    /// An address, or the name by which a playlist finds its neighbours.
    url: String,
    file: Option<SharedFile>,
    protocols: &'static str,
}

impl Origin {
    pub(super) fn new(path: &Path, address: Option<&str>, allow_network: bool) -> Result<Self> {
        let protocols = if allow_network { "file,crypto,http,https,tcp,tls" } else { "file,crypto" };
        match address {
            Some(address) if address.contains('\0') => Err(Error::input("an address cannot hold a NUL")),
            Some(address) => {
                Ok(Self { url: address.into(), file: None, protocols: "crypto,http,https,tcp,tls" })
            }
            None => {
                let file = fatwood_files::open(path).map_err(Error::io)?;
                let len = file.metadata().map_err(Error::io)?.len();
                let file = SharedFile { file: Arc::new(Mutex::new(file)), len, position: 0 };
                let path = std::path::absolute(path).map_err(Error::io)?;
                Ok(Self { url: format!("file:{}", path.display()), file: Some(file), protocols })
            }
        }
    }

    pub(super) fn open(&self) -> Result<Input> {
        let mut options = Dictionary::new();
        options.set("protocol_whitelist", self.protocols);
        match &self.file {
            Some(file) => StreamIo::from_read_seek(file.clone())
                .and_then(|io| format::input_from_stream(io, Some(&self.url), Some(options))),
            None => {
                options.set("rw_timeout", "30000000");
                format::input_with_dictionary(&self.url, options)
            }
        }
        .map_err(|error| {
            // An MP4 that is cut off before its index cannot even be opened.
            let cut_off = self.check_structure("mov").err().filter(|_| self.file.is_some());
            cut_off.unwrap_or_else(|| failure("not a readable video", error))
        })
    }

    fn check_structure(&self, format: &str) -> Result<bool> {
        self.file.as_ref().map_or(Ok(false), |file| container::check(format, file.clone(), file.len))
    }
}

/// One open file, with a position for each clone.
#[derive(Clone)]
struct SharedFile {
    file: Arc<Mutex<File>>,
    len: u64,
    position: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer).inspect(|&len| self.position += len as u64)
    }
}

impl Seek for SharedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.len.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

pub(super) struct Demuxer {
    origin: Origin,
    input: Input,
    stream: usize,
    /// The number of the packet that comes next, if it is known.
    next: Option<usize>,
}

impl Demuxer {
    pub(super) fn open(origin: &Origin) -> Result<Self> {
        let input = origin.open()?;
        // FFmpeg would show a text file as a scrolling terminal.
        if matches!(input.format().name(), "tty" | "bin" | "xbin" | "idf" | "adf") {
            return Err(Error::data("not a video"));
        }
        let moving = input.streams().filter(|stream| {
            stream.parameters().medium() == media::Type::Video
                && !stream.disposition().contains(Disposition::ATTACHED_PIC)
        });
        let stream = moving.min_by_key(|stream| !stream.disposition().contains(Disposition::DEFAULT));
        let stream = stream.ok_or_else(|| Error::data("the file has no video stream"))?.index();
        Ok(Self { origin: origin.clone(), input, stream, next: Some(0) })
    }

    pub(super) fn stream(&self) -> Stream<'_> {
        self.input.stream(self.stream).expect("streams are never removed")
    }

    pub(super) fn has_sound(&self) -> bool {
        self.input.streams().any(|stream| stream.parameters().medium() == media::Type::Audio)
    }

    /// Lists every packet of a file that was just opened, and refuses a file that is cut off. Also gives the
    /// orientation that the container states, or else the first key frame.
    pub(super) fn scan(&mut self) -> Result<(Vec<Entry>, Orientation)> {
        let mut orientation = side_data::display_matrix(&self.stream());
        let mut palette = None;
        let format = self.input.format().name().to_owned();
        let checked = self.origin.check_structure(&format)?;
        let mut entries = Vec::new();
        let mut end = 0.0;
        let mut longest_gap = 0.0;
        self.next = None;
        while let Some(packet) = self.read_any()? {
            if let (Some(stamp), Some(stream)) =
                (packet.pts().or(packet.dts()), self.input.stream(packet.stream()))
            {
                let until = stamp.saturating_add(packet.duration()) as f64 * f64::from(stream.time_base());
                (end, longest_gap) = (until.max(end), (until - end).max(longest_gap));
            }
            if self.is_picture(&packet) {
                // In a transport stream the flag also marks the joint between two recordings.
                if packet.is_corrupt() && !matches!(&*format, "mpegts" | "hls") {
                    return Err(Error::data("the file is damaged or cut off"));
                }
                if orientation.is_none() && packet.is_key() {
                    orientation =
                        Some(side_data::orientation_message(&self.stream(), &packet).unwrap_or_default());
                }
                palette = side_data::palette(&packet).or(palette);
                entries.push(Entry::of(&packet).with_palette(palette.clone()));
            }
        }
        let short =
            !checked && self.stated_duration().is_some_and(|stated| stated > end + longest_gap + 0.25);
        if short || self.lacks_data(&format, &entries) {
            return Err(container::cut_off());
        }
        Ok((entries, orientation.unwrap_or_default()))
    }

    /// The duration in the file's header, as opposed to one that FFmpeg guessed.
    fn stated_duration(&self) -> Option<f64> {
        // SAFETY: the context is open, and only a plain field is read.
        let method = unsafe { (*self.input.as_ptr()).duration_estimation_method };
        let stated = method == ffi::AVDurationEstimationMethod::AVFMT_DURATION_FROM_STREAM;
        stated.then(|| self.input.duration() as f64 / f64::from(ffi::AV_TIME_BASE))
    }

    /// Whether the file lists, or begins, frames that it does not hold.
    fn lacks_data(&self, format: &str, entries: &[Entry]) -> bool {
        const FRAME_HEADER: i64 = "FRAME\n".len() as i64;
        let Some(len) = self.input.io_size() else { return false };
        if format == "yuv4mpegpipe" {
            return entries.last().is_some_and(|last| last.position + last.size as i64 + FRAME_HEADER < len);
        }
        // SAFETY: the stream is open, each entry number is in range, and an entry is read at once.
        format.starts_with("mov")
            && unsafe {
                let stream = self.stream().as_ptr().cast_mut();
                (0..ffi::avformat_index_get_entries_count(stream))
                    .filter_map(|number| ffi::avformat_index_get_entry(stream, number).as_ref())
                    .any(|entry| entry.pos.saturating_add(entry.size().into()) > len)
            }
    }

    /// Packet `number`, checked against the index. Any but the next should be a key frame.
    pub(super) fn packet(&mut self, index: &Index, number: usize) -> Result<Packet> {
        let entry = &index.packets[number];
        let packet = if self.next.take() == Some(number) {
            self.read()?
        } else if let Some(packet) = self.seek(entry, index.stamps_repeatable) {
            Some(packet)
        } else {
            self.count_from_start(number)?
        };
        let packet = packet.filter(|packet| packet.size() == entry.size);
        let mut packet =
            packet.ok_or_else(|| Error::data("the file reads differently than when it was opened"))?;
        if let Some(palette) = &entry.palette {
            side_data::set_palette(&mut packet, palette)?;
        }
        self.next = Some(number + 1);
        Ok(packet)
    }

    /// Starts afresh, so that no seek has a part in what follows.
    pub(super) fn reopen(&mut self) -> Result<()> {
        *self = Self::open(&self.origin)?;
        Ok(())
    }

    fn count_from_start(&mut self, number: usize) -> Result<Option<Packet>> {
        self.reopen()?;
        self.next = None;
        for _ in 0..number {
            self.read()?;
        }
        self.read()
    }

    /// Seeks land only roughly, so the packet is recognized by its place in the file.
    fn seek(&mut self, entry: &Entry, by_stamp_too: bool) -> Option<Packet> {
        let stamp = entry.dts.or(entry.pts).filter(|_| entry.position >= 0)?;
        // SAFETY: the context is open, and the stream is one of its own.
        let status = unsafe {
            ffi::av_seek_frame(self.input.as_mut_ptr(), self.stream as i32, stamp, ffi::AVSEEK_FLAG_BACKWARD)
        };
        if status < 0 {
            return None;
        }
        loop {
            let packet = self.read().ok()??;
            let found = Entry::of(&packet);
            // An edit list can play the same bytes twice, at different times.
            if (found.position, found.size) == (entry.position, entry.size)
                && (!by_stamp_too || found.pts == entry.pts)
            {
                return Some(packet);
            }
            if found.position > entry.position {
                return None;
            }
        }
    }

    fn is_picture(&self, packet: &Packet) -> bool {
        // An empty packet repeats the last picture, and a decoder would take it for the end.
        packet.stream() == self.stream && packet.size() > 0
    }

    fn read(&mut self) -> Result<Option<Packet>> {
        loop {
            match self.read_any()? {
                Some(packet) if !self.is_picture(&packet) => {}
                found => return Ok(found),
            }
        }
    }

    /// `Input::packets` would hide the errors.
    fn read_any(&mut self) -> Result<Option<Packet>> {
        let mut packet = Packet::empty();
        match packet.read(&mut self.input) {
            Ok(()) => Ok(Some(packet)),
            Err(ffmpeg_next::Error::Eof) => Ok(None),
            Err(error) => Err(failure("the file is damaged or cut off", error)),
        }
    }
}
