# shellcheck shell=bash
# Where things are built: $TARGET has the product, $LAB the lab's programs, and $TOOLS what Debian lacks.
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
TARGET=${TARGET:-${CARGO_TARGET_DIR:-$ROOT/target}/release}
LAB=${CARGO_TARGET_DIR:-$ROOT/target}/lab
TOOLS=${CARGO_TARGET_DIR:-$ROOT/target}/tools
export ROOT TARGET LAB TOOLS
