//! Adapter selection and kernel compilation.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use pollster::block_on;
use wgpu::{
    BindingType, BufferBindingType, ComputePipeline, CooperativeScalarType, DeviceType, Features,
};

use crate::error::GpuError;
use crate::job::PushConstants;
use crate::kernel::{Kernel, MatrixUnits, build_source};

/// The number of buffers bound to every kernel, of which the first `READ_ONLY_COUNT` are read-only;
/// see `common.wgsl`.
pub(crate) const BUFFER_COUNT: usize = 9;
const READ_ONLY_COUNT: u32 = 4;
const MATRIX_UNIT_FEATURES: Features = Features::EXPERIMENTAL_COOPERATIVE_MATRIX
    .union(Features::SHADER_F16)
    .union(Features::SUBGROUP)
    .union(Features::SUBGROUP_BARRIER);

/// A handle to an open GPU. Clones share the device.
#[derive(Clone)]
pub struct Gpu {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    pub(crate) bindings: wgpu::BindGroupLayout,
    pub(crate) matrix_units: Option<MatrixUnits>,
    layout: wgpu::PipelineLayout,
    kernels: Arc<Mutex<HashMap<Kernel, ComputePipeline>>>,
    /// The first error. The driver reports errors asynchronously, after the call that caused them.
    first_error: Arc<OnceLock<String>>,
}

fn choose_adapter(requested: &str) -> Result<wgpu::Adapter, GpuError> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let mut adapters = block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    adapters.sort_by_key(|adapter| adapter.get_info().device_type != DeviceType::DiscreteGpu);
    let names: Vec<String> = adapters
        .iter()
        .map(|adapter| adapter.get_info().name)
        .collect();
    let is_match = |adapter: &wgpu::Adapter| match requested {
        // A software adapter is far slower than the CPU back end, so must be requested by name.
        "" => adapter.get_info().device_type != DeviceType::Cpu,
        _ => adapter
            .get_info()
            .name
            .to_lowercase()
            .contains(&requested.to_lowercase()),
    };
    adapters
        .into_iter()
        .find(is_match)
        .ok_or_else(|| match (names.is_empty(), requested) {
            (true, _) => GpuError::NoAdapter,
            (false, "") => GpuError::OnlySoftwareAdapters { available: names },
            (false, _) => GpuError::UnknownAdapter {
                requested: requested.to_owned(),
                available: names,
            },
        })
}

/// The kernels need a fixed subgroup size, which NVIDIA GPUs have and AMD and Intel GPUs do not.
fn find_matrix_units(adapter: &wgpu::Adapter) -> Option<MatrixUnits> {
    let wgpu::AdapterInfo {
        subgroup_min_size: subgroup,
        subgroup_max_size,
        ..
    } = adapter.get_info();
    let blocks = adapter
        .cooperative_matrix_properties()
        .into_iter()
        .filter(|block| {
            (block.ab_type, block.cr_type)
                == (CooperativeScalarType::F16, CooperativeScalarType::F32)
                && [block.n_size, block.k_size] == [block.m_size; 2]
        });
    let is_usable =
        adapter.features().contains(MATRIX_UNIT_FEATURES) && subgroup == subgroup_max_size;
    let mut candidates = blocks.map(|block| MatrixUnits {
        block: block.m_size,
        subgroup,
    });
    candidates.find(|MatrixUnits { block, subgroup }| {
        is_usable && matches!((block, subgroup), (16, 32) | (8, 8))
    })
}

fn create_binding_layout(device: &wgpu::Device) -> wgpu::BindGroupLayout {
    let entry = |binding| {
        let ty = BufferBindingType::Storage {
            read_only: binding < READ_ONLY_COUNT,
        };
        let ty = BindingType::Buffer {
            ty,
            has_dynamic_offset: false,
            min_binding_size: None,
        };
        wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty,
            count: None,
        }
    };
    let entries: Vec<_> = (0..BUFFER_COUNT as u32).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    })
}

impl Gpu {
    /// Returns the process-wide GPU, selected by `WATTSPLIT_GPU` as in [`Gpu::open`]. Reopens the
    /// device after an error.
    pub fn open_shared() -> Result<Self, GpuError> {
        static SHARED: Mutex<Option<Gpu>> = Mutex::new(None);
        let mut shared = SHARED.lock().expect("opening does not panic");
        let open = || Self::open(&std::env::var("WATTSPLIT_GPU").unwrap_or_default());
        let gpu = shared
            .take()
            .filter(|gpu| gpu.first_error.get().is_none())
            .map_or_else(open, Ok)?;
        Ok(shared.insert(gpu).clone())
    }

    /// Opens the first GPU whose name contains `name`, ignoring case. Discrete GPUs come first. An
    /// empty `name` selects any GPU but a software adapter.
    pub fn open(name: &str) -> Result<Self, GpuError> {
        let adapter = choose_adapter(name)?;
        let matrix_units = find_matrix_units(&adapter);
        let descriptor = wgpu::DeviceDescriptor {
            required_features: Features::IMMEDIATES
                | matrix_units.map_or(Features::empty(), |_| MATRIX_UNIT_FEATURES),
            required_limits: adapter.limits(),
            // SAFETY: only `gemm_f16.wgsl` uses an experimental feature, and only on workgroup
            // memory.
            #[allow(unsafe_code)]
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let (device, queue) =
            block_on(adapter.request_device(&descriptor)).map_err(|source| GpuError::Open {
                name: adapter.get_info().name,
                source,
            })?;
        let first_error = Arc::<OnceLock<String>>::default();
        let on_error = first_error.clone();
        let on_loss = first_error.clone();
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            _ = on_error.set(error.to_string())
        }));
        device.set_device_lost_callback(move |_, message| _ = on_loss.set(message));
        let bindings = create_binding_layout(&device);
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&bindings)],
            immediate_size: size_of::<PushConstants>() as u32,
        });
        let gpu = Self {
            device,
            queue,
            bindings,
            matrix_units,
            layout,
            kernels: Arc::default(),
            first_error,
        };
        gpu.check_errors(Ok(())).map(|()| gpu)
    }

    /// Whether the GPU can multiply matrices in half precision.
    pub fn has_matrix_units(&self) -> bool {
        self.matrix_units.is_some()
    }

    /// Compiles the uncached `kernels` in parallel, and returns all cached pipelines.
    pub(crate) fn compile_kernels(
        &self,
        kernels: impl Iterator<Item = Kernel>,
    ) -> HashMap<Kernel, ComputePipeline> {
        let mut cache = self.kernels.lock().expect("compiling does not panic");
        let mut missing = HashMap::<_, HashSet<_>>::new();
        for (entry, tiling) in kernels.filter(|kernel| !cache.contains_key(kernel)) {
            missing.entry(tiling).or_default().insert(entry);
        }
        // Avoids the rayon pool, where a waiting thread could steal work that needs this lock.
        std::thread::scope(|scope| {
            let start = |(tiling, entries): (_, HashSet<_>)| {
                scope.spawn(move || {
                    let module = self.create_module(build_source(tiling));
                    entries
                        .into_iter()
                        .map(|entry| ((entry, tiling), self.create_pipeline(&module, entry)))
                        .collect()
                })
            };
            for thread in missing.into_iter().map(start).collect::<Vec<_>>() {
                cache.extend::<Vec<_>>(thread.join().expect("compiling does not panic"));
            }
        });
        cache.clone()
    }

    fn create_module(&self, source: String) -> wgpu::ShaderModule {
        let module = wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(source.into()),
        };
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: false,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        // SAFETY: every loop in the kernels terminates. Loop bounding would prevent unrolling.
        #[allow(unsafe_code)]
        unsafe {
            self.device.create_shader_module_trusted(module, checks)
        }
    }

    fn create_pipeline(&self, module: &wgpu::ShaderModule, entry: &str) -> ComputePipeline {
        self.device
            .create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(entry),
                layout: Some(&self.layout),
                module,
                entry_point: Some(entry),
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            })
    }

    pub(crate) fn max_buffer_bytes(&self) -> usize {
        let limits = self.device.limits();
        limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size) as usize
    }

    /// Returns the driver's first error, if there has been one, and otherwise `result`.
    pub(crate) fn check_errors<T>(
        &self,
        result: Result<T, Box<dyn std::error::Error + Send + Sync>>,
    ) -> Result<T, GpuError> {
        let result = self
            .first_error
            .get()
            .map_or(result, |message| Err(message.as_str().into()));
        result.map_err(|source| GpuError::Failed {
            name: self.device.adapter_info().name,
            source,
        })
    }
}
