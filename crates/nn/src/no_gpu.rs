//! What stands in for `gpu.rs` without the feature `gpu`. No GPU can be opened, so none of the rest can be reached.

use fatwood_graph::Graph;
use fatwood_kernels::Cpu;
use fatwood_trainer::Memory;
use fatwood_trainer::device::{Outcome, Work};

use crate::error::{Cause, Error, ErrorKind};

#[derive(Clone, Debug)]
pub(crate) enum Gpu {}

#[derive(Clone, Debug)]
pub(crate) enum Program {}

#[derive(Debug)]
pub(crate) enum Session {}

#[derive(Debug, Default)]
pub(crate) struct Outputs {}

type Done<T = ()> = Result<T, Error>;

impl Gpu {
    pub(crate) fn open(_: &Cpu, _: bool, _: usize) -> Done<Self> {
        let fault = "this build cannot use a GPU, which needs the feature `gpu`";
        Err(Cause::Device(ErrorKind::Device, fault.into()).into())
    }

    pub(crate) fn is_f16(&self) -> bool {
        match *self {}
    }

    pub(crate) fn status(&self) -> Done {
        match *self {}
    }

    pub(crate) fn compile(&self, _: Graph, _: bool) -> Done<Program> {
        match *self {}
    }
}

impl Program {
    pub(crate) fn output<'a>(&self, _: &'a Outputs, _: usize) -> &'a [f32] {
        match *self {}
    }
}

impl Session {
    pub(crate) fn new(program: &Program) -> Self {
        match *program {}
    }

    pub(crate) fn forward<F>(
        &mut self,
        _: &Program,
        _: &Memory,
        _: &[f32],
        _: F,
        _: u64,
        _: &mut Outputs,
    ) -> Done {
        match *self {}
    }

    pub(crate) fn infer<F>(&mut self, _: &Program, _: &[f32], _: F, _: &mut Outputs) -> Done {
        match *self {}
    }

    pub(crate) fn has_activations(&self, _: &Program) -> bool {
        match *self {}
    }

    pub(crate) fn backward<F>(&mut self, _: &Program, _: &mut Memory, _: F) -> Done {
        match *self {}
    }

    pub(crate) fn step<F>(
        &mut self,
        _: &Program,
        _: &mut Memory,
        _: &[f32],
        _: F,
        _: Work<'_>,
        _: &mut Outputs,
    ) -> Done<Outcome> {
        match *self {}
    }
}
