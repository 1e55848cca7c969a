# shellcheck shell=bash
# What the packages hold, and that they work as a site would install them.

TARBALL=$(package_file "$(uname -m)" tar.gz)
DEB=$(package_file "$(dpkg --print-architecture)" deb)
RPM=$(package_file "$(uname -m)" rpm)

# lists_everything COMMAND...
lists_everything() {
  succeeds "$@"
  stdout_has bin/qpguard libqpguard.so slurm/task-prolog gridengine/starter toml.example alerts.yml \
    man1/qpguard-plan.1 completions/qpguard modulefiles/qpguard/ modulefiles/qpguard-on/ libexec/qpguard/spank.so
}

install_deb() {
  keep_writes_private /usr
  keep_writes_private /var
  dpkg --no-triggers --install "$DEB"
}

# with_modules ARGUMENT...: Lmod's `module`, with the tarball unpacked.
with_modules() {
  mkdir -p any.where
  tar -xf "$TARBALL" -C any.where --no-same-owner --skip-old-files
  set +u # Lmod's own scripts need that
  # shellcheck source=/dev/null
  source /usr/share/lmod/lmod/init/bash
  module use "$HOME"/any.where/*/share/modulefiles
  module "$@"
  set -u
}

# needs: packages
test_each_package_holds_everything() {
  lists_everything tar -tf "$TARBALL"
  lists_everything dpkg-deb -c "$DEB"
  lists_everything rpm --dbpath "$HOME" -qlp "$RPM"
}

# needs: packages
test_the_binaries_ask_for_nothing_newer_than_glibc_2_17() {
  tar -xf "$TARBALL" --strip-components 1 --no-same-owner
  succeeds objdump -T bin/qpguard lib/libqpguard.so libexec/qpguard/spank.so
  equal "$(grep -o 'GLIBC_[0-9.]*' "$STDOUT" | sort --version-sort | tail -1)" GLIBC_2.17
}

# needs: packages glibc-2.17
test_the_binaries_run_on_glibc_2_17() {
  tar -xf "$TARBALL" --strip-components 1 --no-same-owner
  succeeds on_glibc 2.17 "$HOME/lib/libqpguard.so" bin/qpguard plan --ranks 3584 --nodes 128 --stack openib \
    --config share/qpguard/qpguard.toml.example
  stdout_has 'It fits under qpguard'
  stderr_is_empty
}

# needs: packages glibc-2.17
test_any_process_starts_with_the_packaged_shim() {
  tar -xf "$TARBALL" --strip-components 1 --no-same-owner
  local shim=$HOME/lib/libqpguard.so
  shim_is_idle_on_musl "$shim"
  succeeds on_glibc 2.17 "$shim" "$TOOLS"/glibc-2.17/*/sysroot/usr/bin/getconf GNU_LIBC_VERSION
  stdout_is 'glibc 2.17'
  stderr_is_empty
  LD_PRELOAD=$shim exits 7 observe.asan
  stderr_is_empty
  succeeds env LD_PRELOAD="$shim:$(cc -print-file-name=libasan.so)" ASAN_OPTIONS=detect_leaks=0 echo ran
  stderr_is_empty
}

# needs: packages root
test_the_installed_debs_hooks_and_plugin_work_under_slurm() {
  install_deb
  cp /usr/share/qpguard/slurm/task-prolog /etc/copied-hook
  put "$PLUGINS" 'optional /usr/libexec/qpguard/spank.so'
  local hook
  for hook in TaskProlog={/usr/share/qpguard/slurm/task-prolog,/etc/copied-hook} "PlugStackConfig=$PLUGINS"; do
    start_slurm 1 1 "$hook"
    succeeds srun printenv LD_PRELOAD
    stdout_is /usr/lib/libqpguard.so
    stop_slurm
  done
}

# is_rescued_by SHIM_PATH: the job dies until the package's qpguard, and no other, wraps it.
is_rescued_by() {
  rm -r "$PREFIX"
  hash -r
  use_openib
  mlx5_fabric max_qp=40
  dies_of_refusal openmpi n1:3,n2:3 alltoall.openmpi
  mlx5_fabric max_qp=40
  finishes_over_rdma openmpi n1:3,n2:3 "$(command -v qpguard)" alltoall.openmpi 1 'firmware-qps; printenv LD_PRELOAD'
  stdout_has 'alltoall ok' rc=48 "$1"
}

# needs: packages
test_the_tarball_rescues_a_job_under_lmod() {
  with_modules load qpguard
  equal "${LD_PRELOAD-unset}" unset
  is_rescued_by "$HOME/any.where/qpguard-"
  LD_PRELOAD=libqpguard.so succeeds cat /proc/self/maps
  stdout_has any.where/qpguard-
}

# needs: packages
test_the_module_qpguard_on_rescues_an_unchanged_command_until_it_is_unloaded() {
  rm -r "$PREFIX"
  export LD_PRELOAD=libm.so.6
  mlx5_fabric max_qp=16 dc=0
  dies_of_refusal mpich n1:4,n2:4 alltoall.mpich
  with_modules load qpguard-on
  mlx5_fabric max_qp=16 dc=0
  finishes_over_rdma mpich n1:4,n2:4 alltoall.mpich 1 'printenv LD_PRELOAD'
  stdout_has 'alltoall ok' libqpguard.so:libm.so.6
  with_modules unload qpguard-on
  equal "$LD_PRELOAD" libm.so.6
}

# needs: packages root
test_the_installed_deb_rescues_a_job() {
  install_deb
  is_rescued_by /usr/lib/libqpguard.so
}
