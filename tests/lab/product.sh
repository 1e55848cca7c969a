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
  local hooks
  hooks=$built/../hooks/$(uname -m)-unknown-linux-gnu/release
  if [[ -d $checkout/scripts/slurm ]]; then # an older release's hooks are scripts
    mkdir -p "$HOOKS"
    cp -r "$checkout"/scripts/{slurm,gridengine} "$HOOKS"
  elif [[ -d $hooks ]]; then # the demonstration does without them
    "$checkout/scripts/install-hooks" "$PREFIX" "$hooks" "$built/libqpguard_spank.so"
  fi
}

export INSTALLATION_FAULTS=(missing-executable failing-executable bad-site-file full-dev-shm)

# break_installation FAULT [NODE]...: a new installation with one of those faults, here and on the nodes.
break_installation() {
  local node
  install_product
  case $1 in
    missing-executable) rm "$PREFIX/bin/qpguard" ;;
    failing-executable) put_script "$PREFIX/bin/qpguard" 'exit 1' ;;
    bad-site-file) site_file 'max-qps = [[' ;;
    full-dev-shm)
      site_file 'max-qps = 42'
      clear_nodes
      for node in head "${@:2}"; do on "$node" bash -c "$(declare -f fill_dev_shm); fill_dev_shm"; done
      ;;
  esac
}

# The sandbox's own folders are in memory, from where the kernel maps a program more slowly. A benchmark's baselines
# are on the disk, and so qpguard must be.
install_on_disk() {
  mkdir -p "$TARGET/bench-prefix"
  mount --bind "$TARGET/bench-prefix" "$PREFIX"
  install_product
}

# package_file ARCHITECTURE ENDING: where scripts/package leaves this version's.
package_file() {
  local version
  version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml")
  echo "$TARGET"/../package/qpguard[-_]"$version"*"$1.$2"
}
