//! Recognising the calls by which PyTorch would rebuild a tensor, and reading their arguments instead.

use super::{Records, StorageId, label};
use crate::layout::Layout;
use crate::pickle::{Node, Object, Pickle, Value};
use crate::stored::{Pending, Stored};
use crate::{DType, Error, Result};

/// More wrappers than PyTorch ever puts around one tensor. A pickle can make one wrap itself.
const MAX_WRAPPERS: usize = 8;
/// More flags than PyTorch ever gives one tensor.
const MAX_FLAGS: usize = 16;

/// The tensor that a node stands for, or `None` if it is something else.
pub(super) fn tensor<'a>(pickle: &Pickle<'a>, records: &Records, node: &Node<'a>) -> Result<Option<Stored>> {
    Rebuilder { pickle, records }.node(node, MAX_WRAPPERS)
}

struct Rebuilder<'p, 'a> {
    pickle: &'p Pickle<'a>,
    records: &'p Records,
}

impl<'a> Rebuilder<'_, 'a> {
    fn node(&self, node: &Node<'a>, wrappers: usize) -> Result<Option<Stored>> {
        match node {
            Node::Object(object) => {
                let Object { callee, args, state, .. } = **object;
                self.call(callee, args, state, wrappers)
            }
            // The tar container's reference to a tensor or a bare storage: its number, in decimal.
            Node::Persistent(id) => {
                let key = label(*id).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
                Ok(key.and_then(|key| self.records.tensors.get(&key).cloned()))
            }
            _ => Ok(None),
        }
    }

    fn call(
        &self,
        callee: Value<'a>,
        args: Value<'a>,
        state: Value<'a>,
        wrappers: usize,
    ) -> Result<Option<Stored>> {
        let Some((module, name)) = self.pickle.global(callee) else { return Ok(None) };
        if module != b"torch" && !module.starts_with(b"torch.") {
            return Ok(None);
        }
        let wrappers = wrappers.checked_sub(1).ok_or_else(malformed)?;
        let inner = |value: &Value<'a>| {
            self.node(self.pickle.node(*value).ok_or_else(malformed)?, wrappers)?.ok_or_else(malformed)
        };
        let [args, state] = [args, state].map(|value| self.pickle.sequence(value).unwrap_or_default());
        let tensor = match (name, args, state) {
            (b"_rebuild_tensor", view, _) => self.view(view, None, None)?,
            (b"_rebuild_tensor_v2", view, _) => self.view(view, None, args.get(6))?,
            (b"_rebuild_tensor_v3", view @ [_, _, _, _, _, _, dtype, ..], _) => {
                self.view(view, Some(self.dtype(*dtype)?), args.get(7))?
            }
            (b"_rebuild_parameter" | b"_rebuild_parameter_with_state", [data, ..], _) => inner(data)?,
            // A subclass, or a tensor with attributes.
            (b"_rebuild_from_type" | b"_rebuild_from_type_v2", &[rebuild, _class, args, ..], _) => {
                self.call(rebuild, args, Value::None, wrappers)?.ok_or_else(malformed)?
            }
            // From a device without storages, such as XLA.
            (b"_rebuild_device_tensor_from_cpu_tensor", [data, _dtype, device, ..], _) => {
                inner(data)?.saved_from(label(*device).ok_or_else(malformed)?)
            }
            // Up to PyTorch 0.4, these were pickled as objects of their own classes.
            (b"Parameter" | b"Variable", [data, ..], _) | (b"Parameter" | b"Variable", [], [data, ..]) => {
                inner(data)?
            }
            (_, [], view @ [_, _, _, _]) if name.ends_with(b"Tensor") => self.view(view, None, None)?,
            _ if name.starts_with(b"_rebuild") => return Err(refusal(name)),
            _ => return Ok(None),
        };
        Ok(Some(tensor))
    }

    /// A tensor from arguments that begin with its storage, offset, shape and strides.
    fn view(&self, args: &[Value<'a>], dtype: Option<DType>, flags: Option<&Value<'a>>) -> Result<Stored> {
        let &[storage, offset, shape, strides, ..] = args else { return Err(malformed()) };
        let id = self.pickle.node(storage).and_then(|node| StorageId::parse(self.pickle, node));
        let id = id.ok_or_else(malformed)??;
        let storage = self.records.storages.get(id.key).ok_or_else(|| {
            Error::damaged(format_args!("the tensor's storage `{}` is missing", id.key.escape_ascii()))
        })?;
        let dtype = dtype.unwrap_or(id.dtype);
        let layout = Layout::strided(dtype, &self.sizes(shape)?, &self.sizes(strides)?)?;
        let mut tensor =
            Stored::new(layout, storage.clone(), id.window, offset.size().ok_or_else(malformed)?)?;
        tensor.pending = self.pending(dtype, flags)?;
        Ok(tensor.saved_from(id.device))
    }

    fn pending(&self, dtype: DType, flags: Option<&Value<'a>>) -> Result<Pending> {
        let flags = match flags.and_then(|&flags| self.pickle.node(flags)) {
            Some(Node::Dict(flags)) if flags.len() <= MAX_FLAGS => &flags[..],
            Some(_) => return Err(malformed()),
            None => &[],
        };
        // PyTorch goes by a flag's presence, whatever its value.
        let has = |flag: &[u8]| flags.iter().any(|(key, _)| key.text() == Some(flag));
        let has_sign_bit =
            dtype.is_complex() || matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
        if has(b"neg") && !has_sign_bit {
            return Err(Error::unsupported(format_args!("a lazily negated {dtype} tensor is not supported")));
        }
        Ok(Pending {
            swap_bytes: self.records.big_endian && dtype.size() > 1,
            negate: has(b"neg"),
            conjugate: has(b"conj") && dtype.is_complex(),
        })
    }

    fn dtype(&self, value: Value<'a>) -> Result<DType> {
        let (_, name) = self.pickle.global(value).ok_or_else(malformed)?;
        let name = String::from_utf8_lossy(name);
        DType::from_torch_name(&name)
            .ok_or_else(|| Error::unsupported(format_args!("the dtype {name} is not supported")))
    }

    /// A tuple or a `torch.Size`.
    fn sizes(&self, value: Value<'a>) -> Result<Vec<usize>> {
        let items = self.pickle.sequence(value).or_else(|| self.pickle.wrapped_sequence(value));
        items.and_then(|items| items.iter().map(|item| item.size()).collect()).ok_or_else(malformed)
    }
}

fn malformed() -> Error {
    Error::damaged("the tensor's storage, offset, shape or strides are malformed")
}

/// Leaving such a tensor out would pass off a part of the model as the whole.
fn refusal(function: &[u8]) -> Error {
    Error::unsupported(match function {
        b"_rebuild_sparse_tensor" | b"_rebuild_sparse_csr_tensor" => {
            "sparse tensors are not supported; save it after `.to_dense()`".to_owned()
        }
        b"_rebuild_qtensor" => {
            "quantized tensors are not supported; save it after `.dequantize()`".to_owned()
        }
        b"_rebuild_nested_tensor" | b"_rebuild_njt" => {
            "nested tensors are not supported; save it after `.unbind()`".to_owned()
        }
        b"_rebuild_meta_tensor_no_storage" => {
            "it was saved from the meta device, so it has no values".to_owned()
        }
        _ => format!("tensors that are made by `{}` are not supported", function.escape_ascii()),
    })
}
