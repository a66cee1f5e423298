//! From HDR and wide gamuts to the colours of an ordinary screen. The curves are those of ITU-R BT.2100.

use ffmpeg_next::ffi::AVColorPrimaries::{AVCOL_PRI_BT2020, AVCOL_PRI_SMPTE432, AVCOL_PRI_UNSPECIFIED};
use ffmpeg_next::ffi::AVColorTransferCharacteristic::{self, AVCOL_TRC_ARIB_STD_B67, AVCOL_TRC_SMPTE2084};
use ffmpeg_next::frame;

/// The nits of a sheet of white paper in HDR, by BT.2408. Light is counted in this unit.
const WHITE_NITS: f32 = 203.0;

/// The peak of the screen that HLG is rendered for.
const HLG_PEAK_NITS: f32 = 1000.0;

/// Light up to this stays as it is. All above is squeezed into what is left below 1.
const KNEE: f32 = 0.7;

/// The steps of each table.
const STEPS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transfer {
    Ordinary,
    Hlg,
    Pq,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Gamut {
    Bt709,
    Bt2020,
    DisplayP3,
}

/// What a picture's RGB values mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Look {
    transfer: Transfer,
    gamut: Gamut,
}

pub(super) fn hdr_name(tag: AVColorTransferCharacteristic) -> Option<&'static str> {
    match Transfer::of(tag) {
        Transfer::Ordinary => None,
        Transfer::Hlg => Some("HLG"),
        Transfer::Pq => Some("PQ"),
    }
}

impl Transfer {
    fn of(tag: AVColorTransferCharacteristic) -> Self {
        match tag {
            AVCOL_TRC_ARIB_STD_B67 => Self::Hlg,
            AVCOL_TRC_SMPTE2084 => Self::Pq,
            _ => Self::Ordinary,
        }
    }

    /// From a signal in 0..=1. HLG gives the scene's light, in 0..=1.
    fn light(self, signal: f32) -> f32 {
        match self {
            Self::Ordinary if signal <= 0.04045 => signal / 12.92,
            Self::Ordinary => ((signal + 0.055) / 1.055).powf(2.4),
            Self::Hlg if signal <= 0.5 => signal * signal / 3.0,
            Self::Hlg => (((signal - 0.559_910_7) / 0.178_832_77).exp() + 0.284_668_92) / 12.0,
            Self::Pq => {
                let root = signal.powf(1.0 / 78.84375);
                let share =
                    ((root - 0.835_937_5).max(0.0) / (18.851_563 - 18.6875 * root)).powf(1.0 / 0.159_301_76);
                share * 10_000.0 / WHITE_NITS
            }
        }
    }
}

impl Gamut {
    /// Each row gives one of BT.709's lights.
    fn matrix(self) -> [[f32; 3]; 3] {
        match self {
            Self::Bt709 => [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
            Self::Bt2020 => {
                [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]]
            }
            Self::DisplayP3 => [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]],
        }
    }
}

impl Look {
    /// `None` for a picture that looks right as it is.
    pub(super) fn of(picture: &frame::Video) -> Option<Self> {
        // SAFETY: the frame is alive, and only plain fields are read.
        let raw = unsafe { &*picture.as_ptr() };
        let transfer = Transfer::of(raw.color_trc);
        let gamut = match raw.color_primaries {
            AVCOL_PRI_BT2020 => Gamut::Bt2020,
            AVCOL_PRI_UNSPECIFIED if transfer != Transfer::Ordinary => Gamut::Bt2020,
            AVCOL_PRI_SMPTE432 => Gamut::DisplayP3,
            _ => Gamut::Bt709,
        };
        (transfer != Transfer::Ordinary || gamut != Gamut::Bt709).then_some(Self { transfer, gamut })
    }
}

/// A function on 0..=1.
struct Table(Vec<f32>);

impl Table {
    fn new(function: impl Fn(f32) -> f32) -> Self {
        Self((0..=STEPS).map(|step| function(step as f32 / STEPS as f32)).collect())
    }

    fn at(&self, place: f32) -> f32 {
        self.0[((place * STEPS as f32 + 0.5) as usize).min(STEPS)]
    }
}

pub(super) struct ToneMap {
    pub(super) look: Look,
    light: Table,
    /// From the luminance of HLG's scene to what its light is multiplied by on a screen.
    gain: Table,
    /// From light to sRGB.
    signal: Table,
}

impl ToneMap {
    pub(super) fn new(look: Look) -> Self {
        let srgb = |light: f32| {
            if light <= 0.003_130_8 { light * 12.92 } else { 1.055 * light.powf(1.0 / 2.4) - 0.055 }
        };
        Self {
            look,
            light: Table::new(|signal| look.transfer.light(signal)),
            gain: Table::new(|luminance| luminance.powf(0.2) * HLG_PEAK_NITS / WHITE_NITS),
            signal: Table::new(srgb),
        }
    }

    /// Converts 16-bit RGB in place.
    pub(super) fn apply(&self, samples: &mut [u16]) {
        let matrix = self.look.gamut.matrix();
        let dot = |a: [f32; 3], b: [f32; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        for pixel in samples.as_chunks_mut::<3>().0 {
            let mut light = pixel.map(|level| self.light.at(f32::from(level) / 65535.0));
            if self.look.transfer == Transfer::Hlg {
                let gain = self.gain.at(dot(light, [0.2627, 0.6780, 0.0593]));
                light = light.map(|light| light * gain);
            }
            light = matrix.map(|row| dot(row, light));
            // All three are scaled alike, so that a highlight keeps its hue.
            let brightest = light[0].max(light[1]).max(light[2]);
            if self.look.transfer != Transfer::Ordinary && brightest > KNEE {
                let excess = (brightest - KNEE) / (1.0 - KNEE);
                let scale = (KNEE + (1.0 - KNEE) * excess / (1.0 + excess)) / brightest;
                light = light.map(|light| light * scale);
            }
            *pixel = light.map(|light| (self.signal.at(light) * 65535.0 + 0.5) as u16);
        }
    }
}
