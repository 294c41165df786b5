# shellcheck shell=bash
# Sourced by the other scripts.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${MORTISE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mortise}
export root cache
readonly WASM_TARGET=wasm32-unknown-unknown

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }
# targets_wasm RUSTC
targets_wasm() { [[ -d $("$1" --print target-libdir --target "$WASM_TARGET" 2>/dev/null) ]]; }

# The llvm-profdata that reads this rustc's profiles: rustup's, or else the one that scripts/setup installs.
profdata() {
    local own
    own=$(dirname "$(rustc --print target-libdir)")/bin/llvm-profdata
    if [[ -x $own ]]; then echo "$own"; else echo "$cache/llvm-$(llvm_version)/bin/llvm-profdata"; fi
}
llvm_version() { rustc -vV | sed -n 's/^LLVM version: //p'; }

# What the names of the compilers for an old glibc start with, if scripts/setup has installed them.
portable_tools() { echo "$cache/portable/bin/$(uname -m)-conda-linux-gnu-"; }

# once FOLDER STAMP COMMAND...: has COMMAND fill FOLDER, unless it already did for this STAMP.
# Tests start side by side, so the first caller works and the others wait.
once() {
    local folder=$1 stamp=$2
    shift 2
    is_filled "$folder" "$stamp" && return
    have flock || die "flock is missing: install util-linux"
    mkdir -p "$(dirname "$folder")"
    (
        flock 9
        is_filled "$folder" "$stamp" && exit
        rm -rf "$folder"
        "$@" >&2
        printf '%s' "$stamp" >"$folder/.stamp"
    ) 9>"$folder.lock"
}

is_filled() { [[ -f $1/.stamp && $(<"$1/.stamp") == "$2" ]]; }
