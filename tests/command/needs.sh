# shellcheck shell=bash disable=SC2154 # tests/run.sh sets $all, $cache and $root
# Exports t5-small to $cache/t5-small, once, for test_command_real_models.py.

# transformers gets an environment of its own, on top of the one that holds PyTorch.
export_t5() {
    local tools=$cache/t5-small/exporter
    say "Exporting google-t5/t5-small to $cache/t5-small"
    rm -rf "$cache/t5-small"
    quietly "$cache/torch/bin/python" -m venv --system-site-packages --without-pip "$tools"
    quietly "$tools/bin/python" -m pip install --no-compile transformers==5.27.1
    HF_HUB_DISABLE_TELEMETRY=1 quietly "$tools/bin/python" "$root/tests/command/export_t5.py" \
        "$cache/t5-small"
    rm -r "$tools"
}

if $all; then
    once "$cache/t5-small" "$(cat "$root"/tests/command/{needs.sh,export_t5.py})" export_t5
fi
