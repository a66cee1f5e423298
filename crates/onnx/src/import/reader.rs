//! One node's inputs and attributes. It notes what was read, so that nothing is passed over in silence.

use std::cell::Cell;

use fatwood_graph::ValueId;
use rten_onnx::onnx::DataType;

use super::builder::{Builder, Tensor};
use super::fault::{Result, misfit, require, unsupported};
use crate::file::{Attribute, Node, Numbers, is_float};

pub(super) struct Reader<'a> {
    node: &'a Node,
    inputs: Vec<Option<Tensor>>,
    pub opset: i64,
    /// As in the [request](super::Request::fixed_batch).
    pub fixed_batch: Option<usize>,
    /// For each input, whether it was asked for as an operand. Settings are read exactly.
    is_operand: Vec<Cell<bool>>,
    /// For each attribute.
    is_read: Vec<Cell<bool>>,
    output_type: Cell<Option<DataType>>,
    may_round: Cell<bool>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        node: &'a Node,
        inputs: Vec<Option<Tensor>>,
        opset: i64,
        fixed_batch: Option<usize>,
    ) -> Self {
        Self {
            node,
            opset,
            fixed_batch,
            is_operand: vec![Cell::new(false); inputs.len()],
            is_read: vec![Cell::new(false); node.attributes.len()],
            inputs,
            output_type: Cell::new(None),
            may_round: Cell::new(false),
        }
    }

    pub(super) fn operator(&self) -> &'a str {
        &self.node.operator
    }

    pub(super) fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub(super) fn output_count(&self) -> usize {
        self.node.outputs.len()
    }

    /// Whether the file names the output of this number.
    pub(super) fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    /// An input that must be there, but may be empty.
    pub(super) fn tensor(&self, index: usize) -> Result<&Tensor> {
        let tensor = self.inputs.get(index).and_then(Option::as_ref);
        tensor.ok_or_else(|| misfit(format_args!("lacks input {}", index + 1)))
    }

    /// An operand that must be there.
    pub(super) fn input(&self, index: usize) -> Result<ValueId> {
        let value = self.tensor(index)?.value.ok_or_else(|| unsupported("an empty tensor"))?;
        self.is_operand[index].set(true);
        Ok(value)
    }

    /// An operand that may be left out. Exporters also write an empty tensor for that.
    pub(super) fn optional(&self, index: usize) -> Option<ValueId> {
        self.input(index).ok()
    }

    pub(super) fn all_inputs(&self) -> Result<Vec<ValueId>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    pub(super) fn dtype(&self, index: usize) -> Result<DataType> {
        Ok(self.tensor(index)?.dtype)
    }

    /// Whether the first input holds floats.
    pub(super) fn is_float(&self) -> bool {
        self.dtype(0).is_ok_and(is_float)
    }

    /// The numbers of an input that is a setting, if it is there.
    pub(super) fn numbers(&self, builder: &mut Builder, index: usize) -> Result<Option<Vec<f64>>> {
        let Ok(tensor) = self.tensor(index) else { return Ok(None) };
        Ok(Some(tensor.value.map(|value| builder.setting(value)).transpose()?.unwrap_or_default()))
    }

    /// The same, for one number.
    pub(super) fn number(&self, builder: &mut Builder, index: usize) -> Result<Option<f64>> {
        let numbers = self.numbers(builder, index)?.unwrap_or_default();
        require(numbers.len() <= 1, format_args!("needs one number as input {}", index + 1))?;
        Ok(numbers.first().copied())
    }

    /// Whole numbers from the attribute `name`, as older opsets have them, or else from the input `index`.
    pub(super) fn whole_numbers(
        &self,
        builder: &mut Builder,
        name: &str,
        index: usize,
    ) -> Result<Option<Vec<i64>>> {
        if let Some(numbers) = self.ints(name)? {
            return Ok(Some(numbers));
        }
        let numbers = self.numbers(builder, index)?;
        require(numbers.iter().flatten().all(|number| number.fract() == 0.0), "needs whole numbers")?;
        Ok(numbers.map(|numbers| numbers.into_iter().map(|number| number as i64).collect()))
    }

    /// The same, where they must be given.
    pub(super) fn required_numbers(
        &self,
        builder: &mut Builder,
        name: &str,
        index: usize,
    ) -> Result<Vec<i64>> {
        self.whole_numbers(builder, name, index)?.ok_or_else(|| misfit(format_args!("lacks its {name}")))
    }

    fn attribute<T>(&self, name: &str, read: impl FnOnce(&'a Attribute) -> Option<T>) -> Result<Option<T>> {
        let Some(index) = self.node.attributes.iter().position(|(own, _)| own == name) else {
            return Ok(None);
        };
        self.is_read[index].set(true);
        let value = read(&self.node.attributes[index].1);
        value.map(Some).ok_or_else(|| unsupported(format_args!("an attribute {name} of this type")))
    }

    pub(super) fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        self.attribute(
            name,
            |attribute| if let &Attribute::Int(value) = attribute { Some(value) } else { None },
        )
    }

    pub(super) fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    /// A whole number above zero.
    pub(super) fn count(&self, name: &str, default: i64) -> Result<usize> {
        let count = u32::try_from(self.int(name, default)?).unwrap_or(0);
        require(count > 0, format_args!("needs a {name} above zero"))?;
        Ok(count as usize)
    }

    pub(super) fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    pub(super) fn optional_float(&self, name: &str) -> Result<Option<f64>> {
        self.attribute(
            name,
            |attribute| if let &Attribute::Float(x) = attribute { Some(x.into()) } else { None },
        )
    }

    pub(super) fn float(&self, name: &str, default: f64) -> Result<f64> {
        Ok(self.optional_float(name)?.unwrap_or(default))
    }

    pub(super) fn text(&self, name: &str, default: &'a str) -> Result<&'a str> {
        let read = |attribute: &'a Attribute| {
            if let Attribute::Text(text) = attribute { Some(&**text) } else { None }
        };
        Ok(self.attribute(name, read)?.unwrap_or(default))
    }

    pub(super) fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        self.attribute(
            name,
            |attribute| if let Attribute::Ints(ints) = attribute { Some(ints.clone()) } else { None },
        )
    }

    pub(super) fn floats(&self, name: &str) -> Result<Option<Vec<f64>>> {
        self.attribute(name, |attribute| match attribute {
            Attribute::Floats(floats) => Some(floats.iter().map(|&float| float.into()).collect()),
            _ => None,
        })
    }

    pub(super) fn stored(&self, name: &str) -> Result<Option<&'a Numbers>> {
        self.attribute(
            name,
            |attribute| if let Attribute::Tensor(numbers) = attribute { Some(numbers) } else { None },
        )
    }

    /// The attribute `axis`, counted from the front of a value of this `rank`.
    pub(super) fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        axis(self.int("axis", default)?, rank)
    }

    /// Says that these attributes change nothing here.
    pub(super) fn ignore(&self, names: &[&str]) {
        names.iter().for_each(|name| _ = self.attribute(name, |_| Some(())));
    }

    /// Declares the output's type, where that is not the first input's.
    pub(super) fn gives(&self, dtype: DataType) {
        self.output_type.set(Some(dtype));
    }

    /// Says that its whole numbers stand for real ones, so that a float's rounding does them no harm.
    pub(super) fn allow_rounding(&self) {
        self.may_round.set(true);
    }

    pub(super) fn may_round(&self) -> bool {
        self.may_round.get()
    }

    pub(super) fn output_type(&self) -> Result<DataType> {
        self.output_type.get().map_or_else(|| self.dtype(0), Ok)
    }

    pub(super) fn unread_attribute(&self) -> Option<&str> {
        let unread = self.is_read.iter().position(|is_read| !is_read.get())?;
        Some(&self.node.attributes[unread].0)
    }

    pub(super) fn operands(&self) -> impl Iterator<Item = &Tensor> {
        self.inputs
            .iter()
            .zip(&self.is_operand)
            .filter(|(_, is)| is.get())
            .filter_map(|(tensor, _)| tensor.as_ref())
    }
}

/// An axis of a value of this `rank`. A negative one counts from the end.
pub(super) fn axis(axis: i64, rank: usize) -> Result<usize> {
    let counted = usize::try_from(if axis < 0 { axis.saturating_add(rank as i64) } else { axis }).ok();
    counted.filter(|&axis| axis < rank).ok_or_else(|| misfit(format_args!("names axis {axis} of {rank}")))
}

/// Several, none of them twice.
pub(super) fn axes(listed: &[i64], rank: usize) -> Result<Vec<usize>> {
    require(listed.len() <= rank, format_args!("names {} axes of {rank}", listed.len()))?;
    let axes = listed.iter().map(|&one| axis(one, rank)).collect::<Result<Vec<_>>>()?;
    require((0..axes.len()).all(|index| !axes[..index].contains(&axes[index])), "names an axis twice")?;
    Ok(axes)
}

/// Lengths, which cannot be negative.
pub(super) fn lengths(listed: &[i64]) -> Result<Vec<usize>> {
    let length =
        |&len: &i64| usize::try_from(len).map_err(|_| misfit(format_args!("cannot have a length of {len}")));
    listed.iter().map(length).collect()
}
