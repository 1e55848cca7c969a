# shellcheck shell=bash
# The package for aarch64, under qemu-user and over the mock verbs library.

export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
ARM=qemu-aarch64-static

unpack() {
  rm -r "$PREFIX"
  tar -xf "$(package_file aarch64 tar.gz)" --strip-components 1 --no-same-owner
}

cc_for_arm() {
  aarch64-linux-gnu-gcc -O2 -idirafter /usr/include -Wl,-rpath,"$PWD" "$@"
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
  local mock=$ROOT/tests/lab/mock-verbs
  unpack
  cc_for_arm -shared -fPIC "$mock/verbs.c" -o libibverbs.so.1 "-Wl,--version-script,$mock/verbs.map,-soname,libibverbs.so.1"
  cc_for_arm -DMOCK_VERBS "$ROOT/tests/programs/verbs.c" -o verbs ./libibverbs.so.1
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
