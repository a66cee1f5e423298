//! The system's libheif, which is loaded when it is first needed, so that a machine may do without it.

use std::env;
use std::ffi::{CStr, OsString, c_char, c_int, c_void};
use std::ptr;
use std::sync::LazyLock;

use libloading::Library;

use crate::{Error, Format, Result};

/// Names the library's file, where the system would not find it.
const VARIABLE: &str = "FATWOOD_LIBHEIF";

const NAMES: &[&str] = if cfg!(target_os = "macos") {
    &["libheif.1.dylib", "/opt/homebrew/lib/libheif.1.dylib", "/usr/local/lib/libheif.1.dylib"]
} else if cfg!(windows) {
    &["heif.dll", "libheif.dll"]
} else {
    &["libheif.so.1"]
};

/// `struct heif_error`. The message lasts until the next call on the same object.
#[repr(C)]
pub(super) struct Status {
    pub(super) code: c_int,
    pub(super) subcode: c_int,
    pub(super) message: *const c_char,
}

/// A context, an image handle or an image.
pub(super) type Object = *mut c_void;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions of `heif.h` that are used. All are in version 1.12 and later.
        pub(super) struct Libheif {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// Keeps the functions loaded.
            library: Library,
        }

        impl Libheif {
            fn bind(library: Library) -> Result<Self, libloading::Error> {
                Ok(Self {
                    // SAFETY: each type is the one that `heif.h` declares, and the library stays loaded.
                    $($name: *unsafe { library.get(stringify!($name).as_bytes()) }?,)*
                    library,
                })
            }
        }
    };
}

functions! {
    heif_get_version() -> *const c_char;
    heif_have_decoder_for_format(c_int) -> c_int;
    heif_context_alloc() -> Object;
    heif_context_free(Object);
    heif_context_read_from_memory_without_copy(Object, *const u8, usize, *const c_void) -> Status;
    heif_context_get_primary_image_handle(Object, *mut Object) -> Status;
    heif_image_handle_release(Object);
    heif_image_handle_get_height(Object) -> c_int;
    heif_image_handle_get_width(Object) -> c_int;
    heif_image_handle_get_ispe_height(Object) -> c_int;
    heif_image_handle_get_ispe_width(Object) -> c_int;
    heif_image_handle_get_luma_bits_per_pixel(Object) -> c_int;
    heif_decode_image(Object, *mut Object, c_int, c_int, *const c_void) -> Status;
    heif_image_release(Object);
    heif_image_get_height(Object, c_int) -> c_int;
    heif_image_get_width(Object, c_int) -> c_int;
    heif_image_get_bits_per_pixel_range(Object, c_int) -> c_int;
    heif_image_get_plane_readonly(Object, c_int, *mut c_int) -> *const u8;
}

static LOADED: LazyLock<Result<Libheif, String>> = LazyLock::new(|| {
    let chosen = env::var_os(VARIABLE).filter(|name| !name.is_empty());
    let names = chosen.map_or_else(|| NAMES.iter().map(OsString::from).collect(), |name| vec![name]);
    let mut attempts = names.iter().map(Libheif::load);
    let first = attempts.next().expect("there is a name");
    first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))
});

impl Libheif {
    fn load(name: &OsString) -> Result<Self, String> {
        // SAFETY: loading runs libheif's initializers, which only register its codecs.
        let library = unsafe { Library::new(name) };
        let libheif = library.and_then(Self::bind).map_err(|error| error.to_string())?;
        // SAFETY: this is `heif_init`'s type, and null asks for the defaults. It loads the codecs that are
        // plugins; versions without it have none. One that fails to load shows as a missing decoder.
        unsafe {
            type Init = unsafe extern "C" fn(*const c_void) -> Status;
            _ = libheif.library.get::<Init>(b"heif_init").map(|init| init(ptr::null()));
        }
        Ok(libheif)
    }

    pub(super) fn get() -> Result<&'static Self> {
        LOADED.as_ref().map_err(|cause| {
            Error::unsupported(format_args!(
                "HEIC and AVIF need libheif, which cannot be loaded ({cause}); install it, as with \
                 `apt-get install libheif1` or `brew install libheif`, or name its file in {VARIABLE}"
            ))
        })
    }

    /// Distributions pack each codec apart, and some leave out HEVC.
    pub(super) fn require_decoder(&self, format: Format) -> Result<()> {
        let (compression, plugin) = if format == Format::Avif { (4, "dav1d") } else { (1, "libde265") };
        // SAFETY: this only looks the number up.
        if unsafe { (self.heif_have_decoder_for_format)(compression) } != 0 {
            return Ok(());
        }
        Err(Error::unsupported(format_args!(
            "this libheif has no decoder for {format}; install one, as with \
             `apt-get install libheif-plugin-{plugin}`"
        )))
    }
}

/// The version of the system's libheif, if that can decode `format`, which is HEIC or AVIF.
///
/// # Errors
/// If it cannot. The message says what to install.
pub fn libheif_version(format: Format) -> Result<String> {
    if !matches!(format, Format::Heic | Format::Avif) {
        return Err(Error::input(format_args!("{format} does not use libheif")));
    }
    let libheif = Libheif::get()?;
    libheif.require_decoder(format)?;
    // SAFETY: the version is a static string that ends in a NUL.
    Ok(unsafe { CStr::from_ptr((libheif.heif_get_version)()) }.to_string_lossy().into())
}
