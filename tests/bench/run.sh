#!/usr/bin/env bash
# Installs what is missing, builds, and runs the benchmark. --help lists its rows and options.
set -euo pipefail
# shellcheck source=tools/setup.sh
. "$(dirname "$0")/../../tools/setup.sh"

[[ $(uname) == Linux ]] || die "the benchmark reads its figures from /proc, so it needs Linux"
need_packages g++:c++ binutils:strip libcmocka-dev libonnx-dev libprotobuf-dev
need_python numpy onnx onnx-ir safetensors
build_project -Dtests=enabled -Dbuildtype=release
ONNXSIZE_BUILD=$build exec "$venv/bin/python" "$root/tests/bench/bench.py" "$@"
