//! What decides, beside a graph, which kernels run it.

use wgpu::{CooperativeScalarType, Features};

use crate::tile::Tile;

/// A device's matrix units.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Units {
    /// Of their square matrices.
    pub side: usize,
    /// The threads that drive one.
    pub lanes: usize,
}

impl Units {
    pub(crate) const FEATURES: Features =
        Features::SHADER_F16.union(Features::SUBGROUP).union(Features::EXPERIMENTAL_COOPERATIVE_MATRIX);

    /// wgpu cannot choose among several sizes of subgroup, and a kernel must know the size.
    pub(crate) fn of(adapter: &wgpu::Adapter) -> Option<Self> {
        let info = adapter.get_info();
        let lanes = info.subgroup_max_size;
        let is_usable = adapter.features().contains(Self::FEATURES)
            && info.subgroup_min_size == lanes
            && (4..=64).contains(&lanes);
        let offered = adapter.cooperative_matrix_properties();
        let is_offered = |&side: &u32| {
            offered.iter().any(|kind| {
                [kind.m_size, kind.n_size, kind.k_size] == [side; 3]
                    && kind.ab_type == CooperativeScalarType::F16
                    && kind.cr_type == CooperativeScalarType::F32
            })
        };
        let side = [16, 8].into_iter().find(is_offered).filter(|_| is_usable)?;
        Some(Self { side: side as usize, lanes: lanes as usize })
    }
}

/// What decides, beside a graph, which kernels run it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// The most floats in one buffer.
    pub page: usize,
    /// The most turns that a thread's loops may make in all.
    pub turns: usize,
    /// Of every product, whatever its shape.
    pub tile: Option<Tile>,
    /// What multiplies in `f16`, if products do.
    pub units: Option<Units>,
}
