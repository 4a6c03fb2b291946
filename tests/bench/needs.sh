# shellcheck shell=bash disable=SC2154 # tests/run.sh and tests/bench/run.sh set $all, $cache and $root
# Builds the benchmark's Rust peers in $cache/crates, once.

build_crates() {
    local path=$PATH
    if ! have cargo; then
        need_conda rust rust
        path=$cache/rust/bin:$PATH
    fi
    say "Building the benchmark's Rust peers in $cache/crates"
    rm -rf "$cache/crates"
    cp -r "$root/tests/bench/crates" "$cache/crates"
    PATH=$path quietly cargo build --release --manifest-path "$cache/crates/Cargo.toml" \
        --target-dir "$cache/crates/target"
}

if $all; then
    once "$cache/crates" "$(cat "$root"/tests/bench/crates/{Cargo.toml,src/lib.rs})" build_crates
fi
