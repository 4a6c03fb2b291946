# shellcheck shell=bash disable=SC2154 # tests/run.sh sets $all
if $all; then
    need_packages abigail-tools:abidiff bindgen:bindgen qemu-user:qemu-s390x \
        gcc-i686-linux-gnu:i686-linux-gnu-gcc libc6-dev-i386-cross \
        gcc-s390x-linux-gnu:s390x-linux-gnu-gcc libc6-dev-s390x-cross \
        libc6-arm64-cross musl-tools:musl-gcc \
        gcc-arm-none-eabi:arm-none-eabi-gcc libnewlib-arm-none-eabi \
        wine:wine wine64 libwine-dev clang-tools-14 lld-14 llvm-14
    need_release_tools
    have rustc || need_conda rust rust
    need_conda actionlint actionlint
    need_conda emscripten emscripten=4.0.9 # brings Node
fi
