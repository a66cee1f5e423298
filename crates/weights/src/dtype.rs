//! Element types, and what each format calls them.

use std::fmt;

macro_rules! dtypes {
    ($($(#[$doc:meta])+ $variant:ident = $size:literal, $torch:literal, $safetensors:expr;)+) => {
        /// The type of a tensor's elements. It displays as PyTorch's name for it, such as `float32`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])+ $variant,)+
        }

        impl DType {
            const ALL: &[Self] = &[$(Self::$variant),+];

            /// The bytes in one element.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)+ }
            }

            const fn torch_name(self) -> &'static str {
                match self { $(Self::$variant => $torch,)+ }
            }

            pub(crate) const fn safetensors_name(self) -> Option<&'static str> {
                match self { $(Self::$variant => $safetensors,)+ }
            }
        }
    };
}

dtypes! {
    /// `f32`.
    F32 = 4, "float32", Some("F32");
    /// `f64`.
    F64 = 8, "float64", Some("F64");
    /// [`half::f16`].
    F16 = 2, "float16", Some("F16");
    /// [`half::bf16`].
    BF16 = 2, "bfloat16", Some("BF16");
    /// `i8`.
    I8 = 1, "int8", Some("I8");
    /// `i16`.
    I16 = 2, "int16", Some("I16");
    /// `i32`.
    I32 = 4, "int32", Some("I32");
    /// `i64`.
    I64 = 8, "int64", Some("I64");
    /// `u8`.
    U8 = 1, "uint8", Some("U8");
    /// `u16`.
    U16 = 2, "uint16", Some("U16");
    /// `u32`.
    U32 = 4, "uint32", Some("U32");
    /// `u64`.
    U64 = 8, "uint64", Some("U64");
    /// `bool`.
    Bool = 1, "bool", Some("BOOL");
    /// An 8-bit float with 4 exponent bits and no infinity.
    F8E4M3 = 1, "float8_e4m3fn", Some("F8_E4M3");
    /// An 8-bit float with 4 exponent bits, no infinity and no negative zero.
    F8E4M3Fnuz = 1, "float8_e4m3fnuz", Some("F8_E4M3FNUZ");
    /// An 8-bit float with 5 exponent bits: the upper half of an `f16`.
    F8E5M2 = 1, "float8_e5m2", Some("F8_E5M2");
    /// An 8-bit float with 5 exponent bits, no infinity and no negative zero.
    F8E5M2Fnuz = 1, "float8_e5m2fnuz", Some("F8_E5M2FNUZ");
    /// An unsigned 8-bit float with 5 exponent bits.
    F8E5M3Fnu = 1, "float8_e5m3fnu", None;
    /// A power of two in 8 bits, the scale of a block of smaller floats.
    F8E8M0 = 1, "float8_e8m0fnu", Some("F8_E8M0");
    /// Two 4-bit floats in a byte. Shapes count the pairs, as in PyTorch.
    F4E2M1x2 = 1, "float4_e2m1fn_x2", Some("F4");
    /// A complex number of two `f16`.
    C32 = 4, "complex32", None;
    /// A complex number of two `bf16`.
    BC32 = 4, "bcomplex32", None;
    /// A complex number of two `f32`.
    C64 = 8, "complex64", Some("C64");
    /// A complex number of two `f64`.
    C128 = 16, "complex128", None;
    /// Eight single bits with no meaning of their own.
    Bits1x8 = 1, "bits1x8", None;
    /// Four groups of 2 bits with no meaning of their own.
    Bits2x4 = 1, "bits2x4", None;
    /// Two groups of 4 bits with no meaning of their own.
    Bits4x2 = 1, "bits4x2", None;
    /// 8 bits with no meaning of their own.
    Bits8 = 1, "bits8", None;
    /// 16 bits with no meaning of their own.
    Bits16 = 2, "bits16", None;
}

impl DType {
    pub(crate) fn from_torch_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.torch_name() == name)
    }

    pub(crate) fn from_safetensors_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.safetensors_name() == Some(name))
    }

    pub(crate) fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::BC32 | Self::C64 | Self::C128)
    }

    /// The bytes in one number, of which a complex element has two.
    pub(crate) fn part_size(self) -> usize {
        if self.is_complex() { self.size() / 2 } else { self.size() }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.torch_name())
    }
}

impl serde::Serialize for DType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.torch_name())
    }
}
