use std::fmt;
use std::str::FromStr;

use pulp::{Arch, Scalar128b, Simd, WithSimd};

use crate::Unsupported;
use crate::tiles::Tiles;

/// An instruction set that this CPU has; no other can be named.
#[derive(Clone, Copy, Debug)]
pub struct Isa {
    arch: Arch,
    /// What multiplies, if bf16 was asked for.
    bf16: Option<Bf16Unit>,
}

impl Isa {
    /// The one that the variable `FATWOOD_ISA` names or, without that, the fastest.
    pub fn from_env() -> Result<Self, Unsupported> {
        let name = std::env::var_os("FATWOOD_ISA").filter(|name| !name.is_empty());
        let named = name.map_or(Ok(Self::best()), |name| name.to_string_lossy().parse());
        named.map_err(|error| Unsupported(format!("FATWOOD_ISA: {error}")))
    }

    /// The fastest one.
    pub fn best() -> Self {
        Self { arch: Arch::new(), bf16: None }
    }

    /// All of them, fastest first. The last is `portable`, which is plain Rust.
    pub fn available() -> Vec<Self> {
        let mut all = vec![Arch::new()];
        #[cfg(target_arch = "x86_64")]
        all.extend(pulp::x86::V3::try_new().map(Arch::V3));
        all.push(Arch::Scalar);
        all.dedup_by_key(|arch| std::mem::discriminant(arch));
        all.into_iter().map(|arch| Self { arch, bf16: None }).collect()
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.arch {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Arch::V3(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Arch::Neon(_) => "neon",
            _ => "portable",
        }
    }

    /// What multiplies when [bf16](crate::Precision::Bf16) is asked for: `AMX`, `AVX-512 BF16`, or `f32 kernels` where nothing is
    /// faster than those.
    pub fn bf16_instructions(self) -> &'static str {
        Bf16Unit::of(self).name()
    }

    pub(crate) fn bf16(self) -> Option<Bf16Unit> {
        self.bf16
    }

    pub(crate) fn with_bf16(self, bf16: Option<Bf16Unit>) -> Self {
        Self { bf16, ..self }
    }

    /// The same instructions, with no rounding of factors.
    pub(crate) fn exact(self) -> Self {
        Self { bf16: None, ..self }
    }

    /// AMX, which goes with AVX-512.
    pub(crate) fn tiles(self) -> Option<Tiles> {
        self.has_avx512().then(Tiles::real).flatten()
    }

    pub(crate) fn has_avx512(self) -> bool {
        self.name() == "avx512"
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn avx512(self) -> Option<pulp::x86::V4> {
        if let Arch::V4(simd) = self.arch { Some(simd) } else { None }
    }

    /// Runs `work` compiled for this instruction set. Only code that is inlined into `work` gains, so mark a
    /// closure, and what it calls, `#[inline(always)]`.
    #[inline(always)]
    pub(crate) fn run(self, work: impl FnOnce()) {
        // The bound makes the closure `FnOnce` itself. Any other kind is called through a shim that is not inlined.
        self.run_with_simd(work);
    }

    /// [`Isa::run`] for code that names vector types.
    #[inline(always)]
    pub(crate) fn run_with_simd<W: WithSimd>(self, work: W) -> W::Output {
        match self.arch {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(simd) => Simd::vectorize(simd, work),
            #[cfg(target_arch = "x86_64")]
            Arch::V3(simd) => Simd::vectorize(simd, work),
            #[cfg(target_arch = "aarch64")]
            Arch::Neon(simd) => Simd::vectorize(simd, work),
            _ => Simd::vectorize(Scalar128b, work),
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(crate) fn has_avx(self) -> bool {
        matches!(self.arch, Arch::V3(_) | Arch::V4(_))
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Isa {
    type Err = Unsupported;

    fn from_str(name: &str) -> Result<Self, Unsupported> {
        let all = Self::available();
        all.iter().copied().find(|isa| isa.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = all.iter().map(|isa| isa.name()).collect::<Vec<_>>().join(", ");
            Unsupported(format!("this CPU has no instruction set `{name}`; it has {names}"))
        })
    }
}

/// Lets a named closure have an attribute, which only an argument may.
pub(crate) fn inlined<F>(closure: F) -> F {
    closure
}

/// What multiplies when bf16 is asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Bf16Unit {
    Tiles(Tiles),
    #[cfg(target_arch = "x86_64")]
    Vectors(pulp::x86::V4),
    Floats,
}

impl Bf16Unit {
    /// The fastest that goes with an instruction set.
    pub(crate) fn of(isa: Isa) -> Self {
        if let Some(tiles) = isa.tiles() {
            return Self::Tiles(tiles);
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = isa.avx512() {
            // On Intel's cores these instructions do no more in a cycle than those for `f32`, and packing comes on top.
            let is_intel = std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu";
            if is_x86_feature_detected!("avx512bf16") && !is_intel {
                return Self::Vectors(simd);
            }
        }
        Self::Floats
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tiles(_) => "AMX",
            #[cfg(target_arch = "x86_64")]
            Self::Vectors(_) => "AVX-512 BF16",
            Self::Floats => "f32 kernels",
        }
    }
}
