# shellcheck shell=bash disable=SC2154 # tests/run.sh sets $all

# It counts instructions for the tests of linear cost.
if $all; then
    need_packages valgrind:valgrind
fi
