# shellcheck shell=bash
# Where things are built: $TARGET has the product, and $LAB the guest's kernel and test programs.
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
TARGET=${TARGET:-${CARGO_TARGET_DIR:-$ROOT/target}/release}
LAB=${CARGO_TARGET_DIR:-$ROOT/target}/lab
export ROOT TARGET LAB
