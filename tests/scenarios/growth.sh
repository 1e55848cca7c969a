# shellcheck shell=bash
# Work grows no faster than the input. It is counted in instructions and system calls, which unlike time do not vary.

# instructions COMMAND...
instructions() {
  valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=counts --log-file=valgrind.log "$@" >output 2>&1
  awk '/^summary:/ { print $2 }' counts
}

# system_calls COMMAND...
system_calls() {
  strace -o trace "$@" >output
  wc -l <trace
}

test_deregistering_25_times_the_regions_takes_25_times_the_work() {
  export LD_PRELOAD=$SHIM
  local few many
  few=$(instructions "$LAB/mock-verbs/regions" 20000)
  many=$(instructions "$LAB/mock-verbs/regions" 500000)
  equal "$(<output)" "500000 regions"
  holds "$many <= 27 * $few"
}

test_leftover_records_are_cleared_with_a_few_system_calls_each() {
  mlx5_fabric
  mkdir -m 700 "/dev/shm/qpguard-$UID"
  seq -f "/dev/shm/qpguard-$UID/%g.v2.record" 1000 | xargs touch
  local calls
  calls=$(SLURM_JOB_ID=7777 QPGUARD_SYSLOG=1 system_calls qpguard verbs rc 1)
  holds "$(count_files '*.record') <= 257 && $calls < 5000"
  test -s "/dev/shm/qpguard-$UID/7777.v2.record"
}

test_the_ledgers_of_many_killed_jobs_are_swept_without_listing_the_folder_for_each() {
  mlx5_fabric
  exits 137 qpguard verbs rc 1 signal 9
  local ledger=(/dev/shm/*/*.ledger) copy
  for copy in {1..100}; do cp "${ledger[0]}" "/dev/shm/qpguard-$UID/$copy.v3.ledger"; done
  system_calls qpguard verbs rc 1 >/dev/null
  equal "$(count_files '*.ledger')" 0
  holds "$(grep -c ^getdents trace) < 100"
}

test_a_site_file_of_many_keys_costs_little_for_each() {
  local work
  seq -f 'key%g = 1' 10000 >/etc/qpguard.toml
  work=$(instructions qpguard --dry-run)
  grep -q 'line 1: unknown key' output
  holds "$work < 10000 * 20000"

  seq 5000 | awk '{ print "[partition.p" $1 "]"; print "wait = " $1 }' >/etc/qpguard.toml
  work=$(SLURM_JOB_PARTITION=p4321 instructions qpguard --dry-run)
  grep -q QPGUARD_WAIT=4321 output
  holds "$work < 5000 * 100000"
}
