//! Compiling kernels, binding them to buffers, and submitting them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wgpu::{BindingResource, Buffer, CommandEncoder};

use super::{Gpu, lock};
use crate::error::Error;
use crate::kernel::{GRID, Kernel};

/// A compiled kernel. It serves any sizes and buffers.
#[derive(Clone)]
pub(crate) struct Pipeline {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

/// A kernel with its buffers, ready to run.
pub(crate) struct Dispatch {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    groups: u32,
}

impl Dispatch {
    pub(crate) fn encode(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(self.groups.min(GRID), self.groups.div_ceil(GRID), 1);
    }
}

impl Gpu {
    /// `resources` are the kernel's numbers, and then a buffer for each of its operands.
    pub(crate) fn bind<'a>(
        &self,
        kernel: &Kernel,
        resources: impl Iterator<Item = BindingResource<'a>>,
    ) -> Result<Dispatch, Error> {
        let Pipeline { pipeline, layout } = self.pipeline(kernel)?;
        let entries: Vec<_> = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries };
        let bindings = self.shared.device.create_bind_group(&descriptor);
        self.shared.allocations.fetch_add(1, Relaxed);
        self.status().map(|()| Dispatch { pipeline, bindings, groups: kernel.groups as u32 })
    }

    fn pipeline(&self, kernel: &Kernel) -> Result<Pipeline, Error> {
        let source = kernel.source();
        if let Some(pipeline) = lock(&self.shared.pipelines).get(&source) {
            return Ok(pipeline.clone());
        }
        let pipeline = self.compile(&source, kernel.operands.len() as u32);
        self.shared.allocations.fetch_add(1, Relaxed);
        self.status()?;
        lock(&self.shared.pipelines).insert(source, pipeline.clone());
        Ok(pipeline)
    }

    fn compile(&self, source: &str, operands: u32) -> Pipeline {
        let device = &self.shared.device;
        let entry = |binding| {
            // A buffer cannot be both read-only and writable in one dispatch, and most operands share one.
            let storage = wgpu::BufferBindingType::Storage { read_only: false };
            let ty = if binding == 0 { wgpu::BufferBindingType::Uniform } else { storage };
            wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
                count: None,
            }
        };
        let entries: Vec<_> = (0..=operands).map(entry).collect();
        let layout = device
            .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let layouts = wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        };
        let text =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: false,
            int_div_checks: false,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        // SAFETY: the source is this crate's own. Each of its loops counts up or down to a bound, and each divisor is a
        // length or a stride, which is at least 1. Bounds checks stay on.
        let module = unsafe { device.create_shader_module_trusted(text, checks) };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Pipeline { pipeline, layout }
    }

    pub(crate) fn encoder(&self) -> CommandEncoder {
        self.shared.device.create_command_encoder(&Default::default())
    }

    /// Runs the commands to their end. The buffers that they copy from and to are then mapped.
    pub(crate) fn submit(
        &self,
        encoder: CommandEncoder,
        sending: &[Buffer],
        fetching: &[Buffer],
    ) -> Result<(), Error> {
        self.start(encoder, sending, fetching)?;
        self.wait()
    }

    /// The first half of [`Gpu::submit`].
    pub(crate) fn start(
        &self,
        encoder: CommandEncoder,
        sending: &[Buffer],
        fetching: &[Buffer],
    ) -> Result<(), Error> {
        let _turn = lock(&self.shared.turn);
        self.status()?;
        sending.iter().for_each(Buffer::unmap);
        self.shared.queue.submit([encoder.finish()]);
        self.shared.submissions.fetch_add(1, Relaxed);
        self.status()?;
        for (buffers, mode) in [(sending, wgpu::MapMode::Write), (fetching, wgpu::MapMode::Read)] {
            for buffer in buffers {
                let failure = Arc::clone(&self.shared.failure);
                buffer.map_async(mode, .., move |mapped| {
                    if let Err(error) = mapped {
                        _ = failure.set(format!("was lost: {error}"));
                    }
                });
            }
        }
        Ok(())
    }

    /// Until all that was started has ended.
    pub(crate) fn wait(&self) -> Result<(), Error> {
        let _turn = lock(&self.shared.turn);
        // wgpu panics if the device is lost while it waits.
        let wait = AssertUnwindSafe(|| self.shared.device.poll(wgpu::PollType::wait_indefinitely()));
        match catch_unwind(wait) {
            Ok(Ok(_)) => self.status(),
            Ok(Err(error)) => Err(self.fail(&format!("failed: {error}"))),
            Err(_) => Err(self.fail("was lost")),
        }
    }
}
