# shellcheck shell=bash disable=SC2154 # tests/run.sh sets $all and $cache

web_runtime=onnxruntime-web@1.31.1

install_web_runtime() {
    say "Installing $web_runtime in $cache/web"
    quietly npm install --prefix "$cache/web" --ignore-scripts --no-audit --no-fund "$web_runtime"
}

if $all; then
    have npm || need_packages nodejs:node npm:npm
    once "$cache/web" "$web_runtime" install_web_runtime
fi
