//! What a file says about its pictures beside their pixels: palettes, orientation and the shape of a pixel.
//!
//! Types are compared as FFmpeg's own numbers, because each version adds some that the bindings do not know.

use std::sync::Arc;
use std::{iter, ptr};

use fatwood_images::internal::Orientation;
use ffmpeg_next::codec::Id;
use ffmpeg_next::codec::packet::side_data::SideData;
use ffmpeg_next::ffi::AVPacketSideDataType::{self, AV_PKT_DATA_DISPLAYMATRIX, AV_PKT_DATA_PALETTE};
use ffmpeg_next::packet::Mut;
use ffmpeg_next::{Packet, Stream, ffi};

use crate::{Error, ErrorKind, Result};

/// 256 colours of four bytes.
pub(super) type Palette = [u8; 1024];

/// The number of H.264's and HEVC's display orientation message.
const DISPLAY_ORIENTATION: usize = 47;

fn is(data: &SideData<'_>, wanted: AVPacketSideDataType) -> bool {
    // SAFETY: the side data is alive, and only a plain field is read.
    unsafe { (*data.as_ptr()).type_ == wanted }
}

pub(super) fn palette(packet: &Packet) -> Option<Arc<Palette>> {
    let data = packet.side_data().find(|data| is(data, AV_PKT_DATA_PALETTE))?;
    data.data().try_into().ok().map(Arc::new)
}

pub(super) fn set_palette(packet: &mut Packet, palette: &Palette) -> Result<()> {
    // SAFETY: the packet is ours. The new side data replaces any of its type, and has the length asked for.
    unsafe {
        let data = ffi::av_packet_new_side_data(packet.as_mut_ptr(), AV_PKT_DATA_PALETTE, palette.len());
        if data.is_null() {
            return Err(Error::new(ErrorKind::TooLarge, "a palette cannot be allocated"));
        }
        ptr::copy_nonoverlapping(palette.as_ptr(), data, palette.len());
    }
    Ok(())
}

/// The relative height and width of a stored pixel. The container overrides the codec, as in players.
pub(super) fn pixel_shape(stream: &Stream<'_>) -> [f64; 2] {
    // SAFETY: the stream is open and owns its parameters, and only plain fields are read.
    let ratios = unsafe {
        let stream = &*stream.as_ptr();
        [stream.sample_aspect_ratio, (*stream.codecpar).sample_aspect_ratio]
    };
    let stated = ratios.into_iter().find(|ratio| ratio.num > 0 && ratio.den > 0);
    stated.map_or([1.0; 2], |ratio| [ratio.den.into(), ratio.num.into()])
}

pub(super) fn display_matrix(stream: &Stream<'_>) -> Option<Orientation> {
    let data = stream.side_data().find(|data| is(data, AV_PKT_DATA_DISPLAYMATRIX))?;
    bytemuck::try_pod_read_unaligned(data.data()).ok().map(Orientation::from_matrix)
}

/// From the supplemental information in a packet of H.264 or HEVC. FFmpeg would tell only after decoding it.
pub(super) fn orientation_message(stream: &Stream<'_>, packet: &Packet) -> Option<Orientation> {
    let parameters = stream.parameters();
    let hevc = match parameters.id() {
        Id::H264 => false,
        Id::HEVC => true,
        _ => return None,
    };
    // MP4 and Matroska put a length before each unit, of a size that their configuration record states.
    let place = if hevc { 21 } else { 4 };
    // SAFETY: the stream owns `extradata_size` bytes at `extradata`, and the size is checked first.
    let length_bytes = unsafe {
        let raw = &*parameters.as_ptr();
        (raw.extradata_size > place && *raw.extradata == 1)
            .then(|| (*raw.extradata.add(place as usize) & 3) + 1)
    };
    units(packet.data()?, length_bytes).find_map(|unit| match unit {
        [kind, _, messages @ ..] if hevc && kind >> 1 == 39 => orientation_in(messages),
        [kind, messages @ ..] if !hevc && kind & 31 == 6 => orientation_in(messages),
        _ => None,
    })
}

/// A packet's units, each after a length or else after a start code.
fn units(mut rest: &[u8], length_bytes: Option<u8>) -> impl Iterator<Item = &[u8]> {
    let start_code = |bytes: &[u8]| bytes.windows(3).position(|window| window == [0, 0, 1]);
    iter::from_fn(move || {
        let len = match length_bytes {
            Some(count) => {
                rest.split_off(..count.into())?.iter().fold(0, |len, &byte| len << 8 | usize::from(byte))
            }
            None => {
                rest = &rest[start_code(rest)? + 3..];
                start_code(rest).unwrap_or(rest.len())
            }
        };
        rest.split_off(..len)
    })
}

fn orientation_in(escaped: &[u8]) -> Option<Orientation> {
    // A 3 after two zeros only keeps the data from looking like a start code.
    let kept = (0..escaped.len()).filter(|&at| !escaped[..=at].ends_with(&[0, 0, 3]));
    let messages: Vec<u8> = kept.map(|at| escaped[at]).collect();
    let mut rest = &messages[..];
    loop {
        let kind = summed_number(&mut rest)?;
        let len = summed_number(&mut rest)?;
        if let (DISPLAY_ORIENTATION, &[a, b, c, ..]) = (kind, rest.split_off(..len)?) {
            // Flags to cancel, to mirror across and to mirror down; then an anticlockwise turn, in 2^16ths.
            let bits = u32::from_be_bytes([a, b, c, 0]);
            let [across, down] = [30, 29].map(|flag| if bits >> flag & 1 == 1 { -1 } else { 1 });
            let quarters = ((bits >> 13 & 0xffff) + 0x2000) >> 14;
            let (cos, sin) = [(1, 0), (0, 1), (-1, 0), (0, -1)][quarters as usize % 4];
            let matrix = [across * cos, -across * sin, 0, down * sin, down * cos, 0, 0, 0, 1];
            return (bits >> 31 == 0).then(|| Orientation::from_matrix(matrix));
        }
    }
}

/// The sum of the bytes up to the first that is not 255.
fn summed_number(rest: &mut &[u8]) -> Option<usize> {
    let full = rest.iter().position(|&byte| byte != 255)?;
    Some(rest.split_off(..=full)?.iter().map(|&byte| usize::from(byte)).sum())
}
