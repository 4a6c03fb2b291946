//! The Rust parsers at their best, for peers.py to time: the input mapped, and nothing freed.
//! Each function parses `source`, writes it again unless `out` is empty, and counts initializers.

use std::ffi::{CStr, c_char};
use std::fs::{self, File};

use memmap2::Mmap;
use rten_onnx::onnx::ModelProto;

fn text(pointer: *const c_char) -> &'static str {
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap()
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn map(path: *const c_char) -> &'static [u8] {
    leak(unsafe { Mmap::map(&File::open(text(path)).unwrap()) }.unwrap())
}

#[unsafe(no_mangle)]
extern "C" fn with_onnx_rs(source: *const c_char, out: *const c_char) -> i32 {
    let model = leak(onnx_rs::parse(map(source)).unwrap());
    if !text(out).is_empty() {
        fs::write(text(out), leak(onnx_rs::encode(model))).unwrap();
    }
    model.graph.as_ref().unwrap().initializer.len() as i32
}

#[unsafe(no_mangle)]
extern "C" fn with_rten_onnx(source: *const c_char, out: *const c_char) -> i32 {
    let model = leak(ModelProto::parse_buf(map(source)).unwrap());
    if !text(out).is_empty() {
        model.write_file(File::create(text(out)).unwrap()).unwrap();
    }
    model.graph.as_ref().unwrap().initializer.len() as i32
}
