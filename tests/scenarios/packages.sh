# shellcheck shell=bash
# What the packages hold, and that they work as a site would install them.

PACKAGES=$TARGET/../package

# lists_everything COMMAND...
lists_everything() {
  succeeds "$@"
  stdout_has bin/qpguard libqpguard.so slurm/task-prolog gridengine/starter toml.example \
    man1/qpguard-plan.1 completions/qpguard modulefiles/qpguard/
}

# needs: packages
test_each_package_holds_everything() {
  lists_everything tar -tf "$PACKAGES"/*.tar.gz
  lists_everything dpkg-deb -c "$PACKAGES"/*.deb
  lists_everything rpm --dbpath "$HOME" -qlp "$PACKAGES"/*.rpm
}

# needs: packages
test_the_binaries_ask_for_nothing_newer_than_glibc_2_17() {
  tar -xf "$PACKAGES"/*.tar.gz --strip-components 1 --no-same-owner
  succeeds objdump -T bin/qpguard lib/libqpguard.so
  equal "$(grep -o 'GLIBC_[0-9.]*' "$STDOUT" | sort --version-sort | tail -1)" GLIBC_2.17
}

# needs: packages glibc-2.17
test_the_binaries_run_on_glibc_2_17() {
  tar -xf "$PACKAGES"/*.tar.gz --strip-components 1 --no-same-owner
  succeeds on_glibc 2.17 "$HOME/lib/libqpguard.so" bin/qpguard plan --ranks 3584 --nodes 128 --stack openib \
    --config share/qpguard/qpguard.toml.example
  stdout_has 'It fits under qpguard'
  stderr_is_empty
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
  mkdir any.where
  tar -xf "$PACKAGES"/*.tar.gz -C any.where --no-same-owner
  set +u # Lmod's own scripts need that
  # shellcheck source=/dev/null
  source /usr/share/lmod/lmod/init/bash
  module use "$HOME"/any.where/*/share/modulefiles
  module load qpguard
  set -u
  is_rescued_by "$HOME/any.where/qpguard-"
}

# needs: packages root
test_the_installed_deb_rescues_a_job() {
  keep_writes_private /usr
  keep_writes_private /var
  dpkg --no-triggers --install "$PACKAGES"/*.deb
  is_rescued_by /usr/lib/libqpguard.so
}
