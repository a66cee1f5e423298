//! Opening a device.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use super::{AdapterKind, Gpu, Shared, adapters, bytes};
use crate::error::{Error, ErrorKind};
use crate::settings::{Settings, Units};

/// The most floats in a page, so that an index and an offset add up within an `i32`.
const MAX_PAGE: usize = 1 << 29;
/// Mesa's software driver before version 23 silently ends a thread's loops after 65,535 turns in all.
const SOFTWARE_TURNS: usize = 60_000;
/// What the kernels need of a device, which every desktop GPU of the last ten years has.
const BINDINGS: u32 = 12;
const THREADS: u32 = 256;
const SHARED_BYTES: u32 = 32_768;

/// Which GPU to open, and how, where [`Gpu::new`] will not do.
#[derive(Clone, Debug, Default)]
pub struct Request {
    name: Option<String>,
    turn: usize,
    f16: bool,
    is_unchecked: bool,
}

impl Request {
    /// What [`Gpu::new`] asks for.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the first adapter that has `name` in its own, in upper or lower case, whatever `FATWOOD_GPU` says. A name
    /// such as `#1` is a place in [`Gpu::adapters`].
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Of several adapters that are equally good, takes the one of this number, counting round. So processes on one machine
    /// can spread over its GPUs.
    #[must_use]
    pub fn turn(self, turn: usize) -> Self {
        Self { turn, ..self }
    }

    /// With `true`, convolutions and matrix products round their factors to `f16`, and run on the GPU's matrix units. Sums,
    /// weights and all else stay `f32`. A driver that offers no such units is refused.
    #[must_use]
    pub fn f16(self, f16: bool) -> Self {
        Self { f16, ..self }
    }

    /// Leaves out the comparison with the CPU, to find out [what is wrong](crate::Trial) with a device that fails it.
    #[must_use]
    pub fn unchecked(self) -> Self {
        Self { is_unchecked: true, ..self }
    }

    /// Opens the device.
    pub fn open(&self) -> Result<Gpu, Error> {
        let variable =
            || std::env::var_os(adapters::VARIABLE).map(|name| name.to_string_lossy().into_owned());
        let name = self.name.clone().or_else(variable).filter(|name| !name.trim().is_empty());
        let (mut described, found): (Vec<_>, Vec<_>) = adapters::list().into_iter().unzip();
        let index = adapters::choose(&described, name.as_deref().map(str::trim), self.turn)?;
        let adapter = described.swap_remove(index);
        let refused = |fault: &dyn fmt::Display| {
            ErrorKind::Refused.because(format!("the GPU {} cannot be used: {fault}", adapter.name))
        };
        let limits = found[index].limits();
        if limits.max_storage_buffers_per_shader_stage < BINDINGS
            || limits.max_compute_workgroup_size_x.min(limits.max_compute_invocations_per_workgroup) < THREADS
            || limits.max_compute_workgroup_storage_size < SHARED_BYTES
        {
            return Err(refused(&format_args!(
                "kernels need {BINDINGS} buffers, and groups of {THREADS} threads that share {SHARED_BYTES} bytes"
            )));
        }
        let no_units = || refused(&"its driver offers no matrix units for f16 in subgroups of one size");
        let units = self.f16.then(|| Units::of(&found[index]).ok_or_else(no_units)).transpose()?;
        let largest = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) / bytes(1);
        let settings = Settings {
            page: MAX_PAGE.min(largest.try_into().unwrap_or(MAX_PAGE)) / 4 * 4,
            turns: if adapter.kind == AdapterKind::Software { SOFTWARE_TURNS } else { usize::MAX },
            tile: None,
            units,
        };
        let mut descriptor = wgpu::DeviceDescriptor {
            required_limits: limits,
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        if units.is_some() {
            descriptor.required_features = Units::FEATURES;
            // SAFETY: wgpu warns that its matrix types may have bugs. They are only given this crate's own kernels, and
            // only when the user asks.
            descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
        }
        let (device, queue) =
            pollster::block_on(found[index].request_device(&descriptor)).map_err(|error| refused(&error))?;

        let failure = Arc::new(OnceLock::new());
        let noted = Arc::clone(&failure);
        device.set_device_lost_callback(move |_, cause| _ = noted.set(format!("was lost: {cause}")));
        let noted = Arc::clone(&failure);
        device.on_uncaptured_error(Arc::new(move |error| _ = noted.set(format!("failed: {error}"))));
        let shared = Shared {
            adapter,
            device,
            queue,
            pipelines: Mutex::default(),
            turn: Mutex::default(),
            failure,
            submissions: 0.into(),
            allocations: 0.into(),
            floats_sent: 0.into(),
            floats_fetched: 0.into(),
        };
        let gpu = Gpu { shared: shared.into(), settings };
        if self.is_unchecked { Ok(gpu) } else { gpu.checked() }
    }
}
