//! An open device, through wgpu.
//!
//! Most calls of wgpu report no error themselves. The first error that it reports later becomes the device's *fault*,
//! which every wait returns from then on. So no result is ever read after something has failed.

use std::mem::forget;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use pollster::block_on;
use wgpu::{BufferUsages, ErrorFilter};

use super::discovery::is_forked;
use crate::Error;

/// A wait looks at the device without a pause for this long, and then sleeps for as long between two looks.
const PAUSE: Duration = Duration::from_micros(100);
/// No wait is for more than a step of a factorization or of a program, so a device that is silent for longer has hung.
const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Device {
    device: wgpu::Device,
    queue: wgpu::Queue,
    fault: Arc<OnceLock<Error>>,
}

pub(crate) struct Encoder(wgpu::CommandEncoder);
pub(crate) struct Buffer(wgpu::Buffer);
pub(crate) struct Pipeline(wgpu::ComputePipeline);
pub(crate) struct Bindings(wgpu::BindGroup);

/// Is set once the device has got somewhere.
#[derive(Clone, Default)]
pub(crate) struct Signal(Arc<AtomicBool>);

/// Bytes on their way to the host.
pub(crate) struct Readback {
    staging: wgpu::Buffer,
    arrived: Signal,
}

impl Signal {
    fn set(&self) {
        self.0.store(true, Ordering::Release);
    }

    fn is_set(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

impl Device {
    pub(super) fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let fault = Arc::new(OnceLock::new());
        let on_error = Arc::clone(&fault);
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| refusal("a command", &error.to_string()));
        }));
        let on_loss = Arc::clone(&fault);
        device.set_device_lost_callback(move |reason, message| {
            on_loss.get_or_init(|| match reason {
                wgpu::DeviceLostReason::Destroyed => Error::Lost("it was shut down".to_owned()),
                wgpu::DeviceLostReason::Unknown => Error::Lost(message),
            });
        });
        Self { device, queue, fault }
    }

    /// Fails if the device can no longer be used.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if is_forked() {
            return Err(Error::Forked);
        }
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// Zeros for kernels to work on.
    pub(crate) fn buffer(&self, bytes: u64) -> Result<Buffer, Error> {
        self.allocate(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
            .map(Buffer)
    }

    fn allocate(&self, size: u64, usage: BufferUsages) -> Result<wgpu::Buffer, Error> {
        self.check()?;
        let scope = self.device.push_error_scope(ErrorFilter::OutOfMemory);
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let buffer = self.device.create_buffer(&descriptor);
        match block_on(scope.pop()) {
            Some(_) => Err(Error::Memory { needed: size, available: None }),
            None => Ok(buffer),
        }
    }

    /// Compiles the WGSL `source`, which has one entry point.
    pub(crate) fn pipeline(&self, name: &str, source: &str) -> Result<Pipeline, Error> {
        self.check()?;
        let of_driver = self.device.push_error_scope(ErrorFilter::Internal);
        let of_source = self.device.push_error_scope(ErrorFilter::Validation);
        let module = self.device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: Some(name),
            source: wgpu::ShaderSource::Wgsl(source.into()),
        });
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(name),
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        let in_source = block_on(of_source.pop());
        let in_driver = block_on(of_driver.pop());
        let Some(error) = in_source.or(in_driver) else { return Ok(Pipeline(pipeline)) };
        let of_compiler = block_on(module.get_compilation_info()).messages.into_iter().next();
        let cause = of_compiler.map_or_else(|| error.to_string(), |first| first.message);
        Err(refusal(&format!("the {name} kernel"), &cause))
    }

    /// Gives the pipeline's bindings these buffers, in order.
    pub(crate) fn bind(&self, pipeline: &Pipeline, buffers: &[&Buffer]) -> Bindings {
        let entries = buffers.iter().zip(0..).map(|(buffer, binding)| wgpu::BindGroupEntry {
            binding,
            resource: buffer.0.as_entire_binding(),
        });
        Bindings(self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.0.get_bind_group_layout(0),
            entries: &entries.collect::<Vec<_>>(),
        }))
    }

    /// Takes effect just before the next submission. The offset and the length are whole words.
    pub(crate) fn write(&self, buffer: &Buffer, offset: u64, bytes: &[u8]) {
        self.queue.write_buffer(&buffer.0, offset, bytes);
    }

    pub(crate) fn encoder(&self) -> Encoder {
        Encoder(self.device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default()))
    }

    /// Records a copy of whole words to the host.
    pub(crate) fn read_back(
        &self,
        encoder: &mut Encoder,
        buffer: &Buffer,
        bytes: Range<u64>,
    ) -> Result<Readback, Error> {
        let size = bytes.end - bytes.start;
        let staging = self.allocate(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        encoder.0.copy_buffer_to_buffer(&buffer.0, bytes.start, &staging, 0, size);
        let arrived = Signal::default();
        let signal = arrived.clone();
        // A mapping that has failed shows when it is read.
        encoder.0.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |_| signal.set());
        Ok(Readback { staging, arrived })
    }

    /// Starts the work, and returns the signal of its end.
    pub(crate) fn submit(&self, encoder: Encoder) -> Signal {
        let done = Signal::default();
        let signal = done.clone();
        encoder.0.on_submitted_work_done(move || signal.set());
        self.queue.submit([encoder.0.finish()]);
        done
    }

    pub(crate) fn wait(&self, signal: &Signal) -> Result<(), Error> {
        // wgpu's own `poll` panics when the device is lost. That of its core returns the error.
        let core = self.device.as_core().expect("Vulkan and Metal both go through wgpu's core");
        let start = Instant::now();
        loop {
            self.check()?;
            if let Err(cause) = core.poll(wgpu::wgt::PollType::Poll) {
                self.fault.get_or_init(|| Error::Lost(cause.to_string()));
            }
            if signal.is_set() {
                return self.check();
            }
            let waited = start.elapsed();
            if waited > PATIENCE {
                self.fault.get_or_init(|| Error::Silent { seconds: PATIENCE.as_secs() });
            } else if waited > PAUSE {
                thread::sleep(PAUSE);
            }
        }
    }

    /// Waits for a readback that has been submitted, and lends its bytes to `take`.
    pub(crate) fn read<R>(&self, readback: Readback, take: impl FnOnce(&[u8]) -> R) -> Result<R, Error> {
        self.wait(&readback.arrived)?;
        match readback.staging.get_mapped_range(..) {
            Ok(bytes) => Ok(take(&bytes)),
            Err(cause) => Err(self.fault.get_or_init(|| Error::Lost(cause.to_string())).clone()),
        }
    }

    /// Loses the device on purpose.
    pub(crate) fn destroy(&self) {
        self.fault.get_or_init(|| Error::Lost("it was shut down".to_owned()));
        self.device.destroy();
    }
}

impl Drop for Device {
    /// Closing a device waits for it, which would never end if it has hung or if its threads are in another process.
    fn drop(&mut self) {
        if matches!(self.check(), Err(Error::Silent { .. } | Error::Forked)) {
            forget(self.device.clone());
            forget(self.queue.clone());
        }
    }
}

impl Encoder {
    pub(crate) fn dispatch(
        &mut self,
        pipeline: &Pipeline,
        bindings: &Bindings,
        parameters: &[u32],
        [x, y, z]: [u32; 3],
    ) {
        let mut pass = self.0.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        pass.set_pipeline(&pipeline.0);
        pass.set_bind_group(0, &bindings.0, &[]);
        if !parameters.is_empty() {
            pass.set_immediates(0, bytemuck::cast_slice(parameters));
        }
        pass.dispatch_workgroups(x, y, z);
    }

    pub(crate) fn copy(&mut self, source: &Buffer, bytes: Range<u64>, target: &Buffer, offset: u64) {
        self.0.copy_buffer_to_buffer(&source.0, bytes.start, &target.0, offset, bytes.end - bytes.start);
    }

    pub(crate) fn clear(&mut self, buffer: &Buffer, bytes: Range<u64>) {
        self.0.clear_buffer(&buffer.0, bytes.start, Some(bytes.end - bytes.start));
    }
}

/// wgpu's texts have many lines, and ours have one.
fn refusal(what: &str, cause: &str) -> Error {
    let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    Error::Refused { what: what.to_owned(), cause }
}
