# shellcheck shell=bash disable=SC2154 # tests/run.sh sets $all, $cache and $venv

# The oldest versions that docs/python.md states, on Python 3.9.
oldest=(numpy==1.22.0 protobuf==3.20.2 onnx==1.16.0 onnx-ir==0.1.4 onnxruntime==1.19.2 pytest)
# One release of each later line of protobuf, whose Python interfaces differ.
protobufs=(4.25.8 5.29.5 6.33.0)
# The first ONNX Runtime that takes buffers from Python, and the first that does not copy them.
runtimes=(1.24.1 1.31.0)

install_oldest() {
    local version
    say "Installing the oldest supported Python packages in $cache/oldest"
    quietly "$cache/python39/bin/python" -m venv --clear "$cache/oldest"
    quietly "$cache/oldest/bin/pip" install "${oldest[@]}"
    for version in "${protobufs[@]}"; do
        quietly "$cache/oldest/bin/pip" install --no-deps "protobuf==$version" \
            --target "$cache/oldest/protobuf-${version%%.*}"
    done
    for version in "${runtimes[@]}"; do
        quietly "$venv/bin/pip" install --no-deps "onnxruntime==$version" \
            --target "$cache/oldest/onnxruntime-$version"
    done
}

# PyTorch's environment, and on top of it what loads a real checkpoint.
transformers=transformers==5.27.1

install_transformers() {
    say "Installing transformers in $cache/transformers"
    quietly "$cache/torch/bin/python" -m venv --clear --system-site-packages "$cache/transformers"
    quietly "$cache/transformers/bin/pip" install "$transformers"
}

if $all; then
    once "$cache/oldest" "${oldest[*]} ${protobufs[*]} ${runtimes[*]}" install_oldest
    once "$cache/transformers" "$transformers" install_transformers
fi
