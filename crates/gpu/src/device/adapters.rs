//! Finding the adapters, and choosing one.

use std::fmt;

use crate::error::{Error, ErrorKind};

/// The variable that names an adapter.
pub(super) const VARIABLE: &str = "FATWOOD_GPU";

/// A GPU, or a program that stands in for one, as its driver describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Adapter {
    /// Such as `NVIDIA GeForce RTX 4070`.
    pub name: String,
    /// What it is.
    pub kind: AdapterKind,
    /// The interface, the driver and its version.
    pub driver: String,
}

/// The kinds of [`Adapter`], the most wanted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum AdapterKind {
    /// A card with its own memory.
    Discrete,
    /// A part of the processor.
    Integrated,
    /// One that a virtual machine passes through, or of which the driver does not say.
    Other,
    /// A program on the CPU. It is far slower than fatwood's own kernels there, and is only ever chosen by name.
    Software,
}

impl Adapter {
    fn of(adapter: &wgpu::Adapter) -> Self {
        let info = adapter.get_info();
        let kind = match info.device_type {
            wgpu::DeviceType::DiscreteGpu => AdapterKind::Discrete,
            wgpu::DeviceType::IntegratedGpu => AdapterKind::Integrated,
            wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => AdapterKind::Other,
            wgpu::DeviceType::Cpu => AdapterKind::Software,
        };
        let driver = format!("{:?} {} {}", info.backend, info.driver, info.driver_info);
        Self { name: info.name, kind, driver: driver.trim().into() }
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            AdapterKind::Discrete => "discrete",
            AdapterKind::Integrated => "integrated",
            AdapterKind::Other => "virtual",
            AdapterKind::Software => "software",
        };
        write!(f, "{} ({kind}; {})", self.name, self.driver)
    }
}

/// All adapters, the most wanted first.
pub(super) fn list() -> Vec<(Adapter, wgpu::Adapter)> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    // A debug build would load any validation layer that is installed, and so behave unlike a release.
    descriptor.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(descriptor);
    let found = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    let mut adapters: Vec<_> = found.into_iter().map(|adapter| (Adapter::of(&adapter), adapter)).collect();
    adapters.sort_by_key(|(adapter, _)| adapter.kind);
    adapters
}

/// The index of an adapter that has `name` in its own, or with no name, of a real one. A name such as `#1` is an index.
///
/// Of several of the best kind, it is the one whose `turn` it is.
pub(super) fn choose(adapters: &[Adapter], name: Option<&str>, turn: usize) -> Result<usize, Error> {
    let fits = |&index: &usize| match name {
        Some(name) if name.starts_with('#') => name == format!("#{index}"),
        Some(name) => adapters[index].name.to_lowercase().contains(&name.to_lowercase()),
        None => adapters[index].kind != AdapterKind::Software,
    };
    let fitting: Vec<_> = (0..adapters.len()).filter(fits).collect();
    if let Some(best) = fitting.chunk_by(|&a, &b| adapters[a].kind == adapters[b].kind).next() {
        return Ok(best[turn % best.len()]);
    }
    let names: Vec<_> =
        adapters.iter().enumerate().map(|(index, adapter)| format!("#{index} {}", adapter.name)).collect();
    let names = names.join(", ");
    Err(ErrorKind::NotFound.because(match name {
        _ if adapters.is_empty() => {
            "no GPU was found: install its Vulkan driver and the loader (libvulkan1 on Debian and Ubuntu), or compute on \
             the CPU"
                .into()
        }
        Some(name) => format!("no GPU has `{name}` in its name; there is {names}"),
        None => format!(
            "no GPU was found, only software that is slower than computing on the CPU: {names}. Install your GPU's \
             Vulkan driver, or set {VARIABLE} to a part of that name to use it anyway"
        ),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(name: &str, kind: AdapterKind) -> Adapter {
        Adapter { name: name.into(), kind, driver: String::new() }
    }

    #[test]
    fn cards_of_one_name_are_taken_in_turn_or_by_number() {
        let card = || adapter("RTX 4070", AdapterKind::Discrete);
        let all = [card(), card(), adapter("Radeon 780M", AdapterKind::Integrated)];
        assert_eq!([0, 1, 2].map(|turn| choose(&all, None, turn).unwrap()), [0, 1, 0]);
        assert_eq!([0, 1].map(|turn| choose(&all, Some("#1"), turn).unwrap()), [1, 1]);
        assert!(choose(&all, Some("#3"), 0).is_err());
    }

    #[test]
    fn software_is_only_chosen_by_name() {
        let both =
            [adapter("Radeon 780M", AdapterKind::Integrated), adapter("llvmpipe", AdapterKind::Software)];
        assert_eq!(choose(&both, None, 1).unwrap(), 0);
        assert_eq!(choose(&both, Some("LLVM"), 0).unwrap(), 1);
        let fault = |adapters, name| choose(adapters, name, 0).unwrap_err().to_string();
        assert!(fault(&both[1..], None).contains("FATWOOD_GPU"));
        assert!(fault(&both, Some("RTX")).ends_with("there is #0 Radeon 780M, #1 llvmpipe"));
        assert!(fault(&[], Some("RTX")).contains("Vulkan driver"));
    }
}
