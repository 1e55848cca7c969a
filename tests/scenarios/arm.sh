# shellcheck shell=bash
# The package for aarch64, under QEMU and over the mock verbs library.

export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
ARM=qemu-aarch64-static

unpack() {
  rm -r "$PREFIX"
  tar -xf "$(package_file aarch64 tar.gz)" --strip-components 1 --no-same-owner
}

cc_for_arm() {
  aarch64-linux-gnu-gcc -O2 -idirafter /usr/include -Wl,-rpath,"$PWD" "$@"
}

# Puts `verbs` and its mock library in this folder.
build_verbs() {
  local mock=$ROOT/tests/lab/mock-verbs
  cc_for_arm -shared -fPIC "$mock/verbs.c" -o libibverbs.so.1 "-Wl,--version-script,$mock/verbs.map,-soname,libibverbs.so.1"
  cc_for_arm -DMOCK_VERBS "$ROOT/tests/programs/verbs.c" -o verbs ./libibverbs.so.1
}

# on_arms_kernel LINE...: runs a script in an emulated machine, whose root has the .deb and whatever is in this folder.
on_arms_kernel() {
  local tree=$TMPDIR/tree
  cp -r "$TOOLS/arm-machine/root" "$tree"
  dpkg-deb --extract "$(package_file arm64 deb)" "$tree"
  mkdir -p "$tree"/{etc,lib,proc,sys,dev,tmp,"$HOME"}
  cp -P "$QEMU_LD_PREFIX"/lib/*.so.* "$tree/lib"
  cp -r . "$tree/$HOME"
  put "$tree/script" "$@"
  put "$tree/init" '#!/bin/busybox sh' '/bin/busybox --install -s /bin' \
    'mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mkdir /dev/shm; mount -t tmpfs shm /dev/shm' \
    "export HOME=$HOME; cd; stty -onlcr; sh -e /script; poweroff -f"
  chmod +x "$tree/init"
  (cd "$tree" && find . | cpio --quiet --create --format newc --owner 0:0) >"$TMPDIR/initrd"
  timeout 200 qemu-system-aarch64 -machine virt -cpu neoverse-n1 -m 1G -nic none -display none -monitor none -serial stdio \
    -no-reboot -kernel "$TOOLS/arm-machine/vmlinuz" -initrd "$TMPDIR/initrd" -append 'loglevel=0 panic=-1'
}

# needs: aarch64
test_it_plans_as_the_native_build_does() {
  local plan=(plan --json --ranks 3584 --nodes 128 --stack openmpi --max-qps 262144) native
  succeeds qpguard "${plan[@]}"
  native=$(<"$STDOUT")
  unpack
  succeeds $ARM bin/qpguard "${plan[@]}"
  stdout_is "$native"
  succeeds $ARM bin/qpguard report "$ROOT/tests/fixtures/records-v1.json"
  stdout_has '3 jobs'
}

# needs: aarch64
test_it_wraps_a_program_counts_its_qps_and_names_a_failure() {
  unpack
  build_verbs
  # The wrapper cannot start a program for Arm here. It starts this, whose static shell passes LD_PRELOAD on unread.
  put ./emulated '#!/bin/busybox sh' "exec $ARM \"\$@\""
  chmod +x emulated
  succeeds as_rank 3584 128 $ARM bin/qpguard --stack openib --max-qps 262144 "${NO_RENDEZVOUS[@]}" --summary \
    ./emulated ./verbs rc 3 register 4096 print "$QUEUES" print LD_PRELOAD
  stdout_is "$TWO_QUEUES" "$HOME/lib/libqpguard.so" 'made 3'
  stderr_has 'held at most 3 queue pairs' 'At most 16 KiB registered'
  succeeds $ARM bin/qpguard --quota 2 ./emulated ./verbs rc 3
  stdout_has 'errno 12'
  stderr_has '[quota]'
}

# needs: aarch64
test_its_hook_hands_mpis_start_its_arguments_and_hides_from_a_probe() {
  unpack
  cc_for_arm -shared -fPIC -xc - -o libmpi.so <<<'int MPI_Init_thread(long a, long b, long c, long d) { return a + 2 * b + 3 * c + 4 * d; }'
  cc_for_arm -xc - -o starts -L. -lmpi <<<'int MPI_Init_thread(long, long, long, long); int main() { return MPI_Init_thread(1, 2, 3, 4); }'
  cc_for_arm -xc - -o probes <<<'__attribute__((weak)) int MPI_Init(); int main() { return MPI_Init ? 1 : 7; }'
  QPGUARD_LOG=debug exits 30 $ARM -E LD_PRELOAD="$HOME/lib/libqpguard.so" ./starts
  stderr_has 'nothing is planned'
  exits 7 $ARM -E LD_PRELOAD="$HOME/lib/libqpguard.so" ./probes
}

# qemu-user refuses the clone with which the shim starts its helper, so these two need a whole machine.
# needs: slow aarch64 arm-machine
test_on_arms_kernel_the_ranks_agree_when_mpi_starts() {
  mock_adapter mlx5_0
  build_verbs
  cc_for_arm -shared -fPIC -xc - -o libmpi.so.40 <<<'int MPI_Init() { return 0; }'
  cc_for_arm -xc - -o rank -L. -l:libmpi.so.40 <<<"int MPI_Init(), puts(const char *); char *getenv(const char *);
    int main() { MPI_Init(); return puts(getenv(\"$QUEUES\") ?: \"unset\") < 0; }"
  # It stands in for mpirun: it starts one job of eight ranks, and at these odds kills none.
  cc_for_arm "$ROOT/tests/programs/killer.c" -o killer
  put site.toml 'stack = "openib"' 'max-qps = 30'
  succeeds on_arms_kernel "export SYSFS_PATH=$SYSFS_PATH WHOLE_JOBS=1 ONE_KILL_IN=1000000" \
    'export OMPI_COMM_WORLD_SIZE=8 OMPI_MCA_orte_num_nodes=2 OMPI_COMM_WORLD_LOCAL_SIZE=4' \
    'cp site.toml /etc/qpguard.toml' \
    './killer 9 8 ./rank' './killer 9 8 env LD_PRELOAD=/usr/lib/libqpguard.so ./rank'
  stdout_count 8 unset
  equal "$(grep -c -x "$TWO_QUEUES" "$STDOUT")" 8
}

# needs: slow aarch64 arm-machine
test_on_arms_kernel_a_job_that_exits_and_one_that_is_killed_are_recorded() {
  build_verbs
  succeeds on_arms_kernel 'qpguard --record runs ./verbs rc 3 >/dev/null' \
    '{ qpguard --record runs ./verbs rc 5 signal 9; } >/dev/null 2>&1 || true' \
    'until ls runs | wc -l | grep -qx 2; do sleep 1; done' 'qpguard report --json runs'
  json_is '.jobs | map([.peak_qps_per_node, .ending])' '[[3, "exited"], [5, "killed"]]'
}

# needs: aarch64
test_its_packages_hold_only_programs_for_arm_and_glibc_2_17() {
  dpkg-deb --extract "$(package_file arm64 deb)" .
  succeeds readelf --file-header usr/bin/qpguard usr/lib/libqpguard.so usr/libexec/qpguard/*
  stdout_count 7 AArch64
  succeeds aarch64-linux-gnu-objdump -T usr/bin/qpguard usr/lib/libqpguard.so usr/libexec/qpguard/spank.so
  equal "$(grep -o 'GLIBC_[0-9.]*' "$STDOUT" | sort -u)" GLIBC_2.17
  succeeds rpm --dbpath "$HOME/rpm" --query --package --queryformat '%{ARCH}' "$(package_file aarch64 rpm)"
  stdout_is aarch64
  $ARM usr/libexec/qpguard/task-prolog
}
