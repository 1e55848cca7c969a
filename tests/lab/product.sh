# shellcheck shell=bash
# The product under test, laid out as the packages are.

# Installs it under $PREFIX. $SHIM is then the shim, and $HOOKS the folder of the schedulers' hooks.
install_product() {
  local checkout=$ROOT built=$TARGET
  if [[ -n ${LAB_PRODUCT:-} ]]; then
    checkout=$LAB_PRODUCT
    built=$LAB_PRODUCT/target/release
  fi
  export SHIM=$PREFIX/lib/libqpguard.so HOOKS=$PREFIX/share/qpguard
  install -D -t "$PREFIX/bin" "$built/qpguard"
  install -D -t "$PREFIX/lib" "$built/libqpguard.so"
  install -D -t "$HOOKS" "$checkout/scripts/fork-agent"
  install -D -t "$HOOKS/slurm" "$checkout"/scripts/slurm/*
  install -D -t "$HOOKS/gridengine" "$checkout"/scripts/gridengine/*
}
