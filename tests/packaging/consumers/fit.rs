//! `fit IN OUT LIMIT` in Rust, on what bindgen makes of onnxsize.h.

#[allow(warnings)]
mod onnxsize;

use onnxsize::*;
use std::ffi::{CStr, CString};
use std::mem::{size_of_val, zeroed};

const _: () = assert!(ONNXSIZE_NONE == u64::MAX && ONNXSIZE_LIMIT == i32::MAX as u64 - 16);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let from = CString::new(arguments[1].as_str())?;
    let to = CString::new(arguments[2].as_str())?;
    unsafe {
        let mut options: onnxsize_plan_options = zeroed();
        let mut error: onnxsize_error = zeroed();
        onnxsize_plan_options_init(&mut options, size_of_val(&options) as _);
        assert_eq!(options.limit, ONNXSIZE_LIMIT);
        options.limit = arguments[3].parse()?;
        if onnxsize_save(from.as_ptr(), to.as_ptr(), &options, std::ptr::null(), &mut error) != 0 {
            return Err(CStr::from_ptr(error.message.as_ptr()).to_str()?.into());
        }
    }
    Ok(())
}
