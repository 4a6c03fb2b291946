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

/// Visits a model as loading.c does, and gives the low 31 bits of its sum. The crate reads no data
/// file, so the weights in one are found here, in a mapping of `data`.
#[unsafe(no_mangle)]
extern "C" fn with_onnx_rs_loading(source: *const c_char, data: *const c_char) -> i32 {
    let graph = leak(onnx_rs::parse(map(source)).unwrap())
        .graph
        .as_ref()
        .unwrap();
    let outside = if text(data).is_empty() {
        &[]
    } else {
        map(data)
    };
    let mut sum = 0;
    for node in &graph.node {
        sum += node.name.len() + node.op_type.as_str().len();
        sum += node
            .input
            .iter()
            .chain(&node.output)
            .map(|name| name.len())
            .sum::<usize>();
        for attribute in &node.attribute {
            sum +=
                attribute.name.len() + (attribute.i + attribute.ints.iter().sum::<i64>()) as usize;
        }
    }
    for tensor in &graph.initializer {
        let number = |key| -> usize {
            let entry = tensor.external_data().iter().find(|entry| entry.key == key);
            entry.unwrap().value.parse().unwrap()
        };
        let bytes = tensor
            .as_raw()
            .unwrap_or_else(|| &outside[number("offset")..][..number("length")]);
        sum += tensor.name().len() + bytes.len();
    }
    (sum & 0x7fff_ffff) as i32
}
