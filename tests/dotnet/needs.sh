# shellcheck shell=bash
# Mono runs the .NET Standard assembly. Debian has its netstandard.dll only in mono-devel.
# shellcheck disable=SC2154 # tests/run.sh sets $all
if $all; then
    need_packages mono-devel:mono
fi
