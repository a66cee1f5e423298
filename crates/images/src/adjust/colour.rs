//! Changes of colour, rounded where Pillow rounds.

use crate::preprocess::grey;

type Pixel = [u8; 3];
type Table = [u8; 256];
type Histogram = [usize; 256];

const UNCHANGED: Table = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = byte as u8;
        byte += 1;
    }
    table
};

/// `byte` at `factor` times its distance from `origin`.
fn blend(origin: u8, byte: u8, factor: f64) -> u8 {
    (f32::from(origin) + factor as f32 * (f32::from(byte) - f32::from(origin))) as u8
}

pub(super) fn map(pixels: &mut [Pixel], change: impl Fn(u8) -> u8) {
    let table = UNCHANGED.map(change);
    pixels.as_flattened_mut().iter_mut().for_each(|byte| *byte = table[usize::from(*byte)]);
}

pub(super) fn mean_grey(pixels: &[Pixel]) -> u8 {
    let sum: u64 = pixels.iter().map(|pixel| u64::from(grey(pixel))).sum();
    (sum as f64 / pixels.len() as f64 + 0.5) as u8
}

pub(super) fn away_from_level(pixels: &mut [Pixel], level: u8, factor: f64) {
    map(pixels, |byte| blend(level, byte, factor));
}

pub(super) fn saturate(pixels: &mut [Pixel], factor: f64) {
    for pixel in pixels {
        let level = grey(pixel);
        *pixel = pixel.map(|byte| blend(level, byte, factor));
    }
}

/// Away from a blur in which a pixel counts five times as much as each of its neighbours. The border stays.
pub(super) fn sharpen(pixels: &mut [Pixel], [height, width]: [usize; 2], factor: f64) {
    let bytes = pixels.as_flattened_mut();
    let source = bytes.to_vec();
    let stride = 3 * width;
    for row in 1..height - 1 {
        for at in row * stride + 3..(row + 1) * stride - 3 {
            let three = |middle: usize| [middle - 3, middle, middle + 3].map(|at| u16::from(source[at]));
            let around: u16 = [at - stride, at, at + stride].map(three).as_flattened().iter().sum();
            let blurred = (around + 4 * u16::from(source[at]) + 6) / 13;
            bytes[at] = blend(blurred as u8, source[at], factor);
        }
    }
}

pub(super) fn turn_hue(pixels: &mut [Pixel], share: f64) {
    let turn = (share * 255.0) as i32 as u8;
    for pixel in pixels {
        let [hue, saturation, value] = to_hsv(*pixel);
        *pixel = from_hsv([hue.wrapping_add(turn), saturation, value]);
    }
}

fn to_hsv(pixel @ [red, green, blue]: Pixel) -> Pixel {
    let value = red.max(green).max(blue);
    let chroma = f32::from(value - red.min(green).min(blue));
    if chroma == 0.0 {
        return [0, 0, value];
    }
    let lacks = pixel.map(|byte| f64::from(f32::from(value - byte) / chroma));
    let top = pixel.iter().position(|&byte| byte == value).unwrap_or_default();
    let sixths = (2.0 * top as f64 + lacks[(top + 2) % 3] - lacks[(top + 1) % 3]) as f32;
    let hue = (f64::from(sixths) / 6.0 + 1.0).fract() as f32;
    let [hue, saturation] = [hue, chroma / f32::from(value)].map(|share| (f64::from(share) * 255.0) as u8);
    [hue, saturation, value]
}

fn from_hsv([hue, saturation, value]: Pixel) -> Pixel {
    let sixths = f64::from(hue) * 6.0 / 255.0;
    let part = f64::from(sixths.fract() as f32);
    let saturation = f64::from((f64::from(saturation) / 255.0) as f32);
    let dimmed = |share: f64| (f64::from(value) * (1.0 - saturation * share) + 0.5) as u8;
    let [least, falling, rising] = [1.0, part, 1.0 - part].map(dimmed);
    match sixths as u8 % 6 {
        0 => [value, rising, least],
        1 => [falling, value, least],
        2 => [least, value, rising],
        3 => [least, falling, value],
        4 => [rising, least, value],
        _ => [value, least, falling],
    }
}

/// Changes each channel by the table that its histogram gives, if it gives one.
pub(super) fn map_channels(pixels: &mut [Pixel], table: fn(&Histogram) -> Option<Table>) {
    for channel in 0..3 {
        let mut counts = [0; 256];
        pixels.iter().for_each(|pixel| counts[usize::from(pixel[channel])] += 1);
        let table = table(&counts).unwrap_or(UNCHANGED);
        pixels.iter_mut().for_each(|pixel| pixel[channel] = table[usize::from(pixel[channel])]);
    }
}

pub(super) fn stretching(counts: &Histogram) -> Option<Table> {
    let least = counts.iter().position(|&count| count > 0)? as f64;
    let most = counts.iter().rposition(|&count| count > 0)? as f64;
    let scale = 255.0 / (most - least);
    (most > least).then(|| UNCHANGED.map(|byte| (f64::from(byte) * scale - least * scale) as u8))
}

pub(super) fn flattening(counts: &Histogram) -> Option<Table> {
    let brightest = counts.iter().rposition(|&count| count > 0)?;
    let step = counts[..brightest].iter().sum::<usize>() / 255;
    let mut below = step / 2;
    let level = |count: usize| {
        let level = below / step;
        below += count;
        level.min(255) as u8
    };
    (step > 0).then(|| counts.map(level))
}
