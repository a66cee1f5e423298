use std::fmt;

use pulp::{Arch, Scalar128b, Simd, WithSimd};

/// An instruction set that this CPU has; no other can be named.
#[derive(Clone, Copy, Debug)]
pub struct Isa {
    arch: Arch,
}

impl Isa {
    /// The fastest one.
    pub fn best() -> Self {
        Self { arch: Arch::new() }
    }

    /// All of them, fastest first. The last is `portable`, which is plain Rust.
    pub fn available() -> Vec<Self> {
        let mut all = vec![Arch::new()];
        #[cfg(target_arch = "x86_64")]
        all.extend(pulp::x86::V3::try_new().map(Arch::V3));
        all.push(Arch::Scalar);
        all.dedup_by_key(|arch| std::mem::discriminant(arch));
        all.into_iter().map(|arch| Self { arch }).collect()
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

/// Lets a named closure have an attribute, which only an argument may.
pub(crate) fn inlined<F>(closure: F) -> F {
    closure
}
