# shellcheck shell=bash
# Bounded, seeded abuse. Nothing may be lost or hang.

# Every launch from now on is a rank of a job that needs two receive queues on an adapter of 262,144 QPs.
be_a_large_job() {
  export OMPI_COMM_WORLD_SIZE=3584 OMPI_MCA_orte_num_nodes=128 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=28
  export PATH=$LAB/mock-verbs:$PATH LD_LIBRARY_PATH=$LAB/mock-verbs
  mock_adapter mlx5_0
  hide_memlock
}

test_ten_thousand_launches_with_ranks_killed_at_random() {
  be_a_large_job
  MOCK_QPS=120000 succeeds killer 9 10000 qpguard --stack openib --max-qps 120000 "${NO_RENDEZVOUS[@]}" verbs rc 3 print "$QUEUES"
  holds "$(number_after killed) > 500 && $(number_after killed) + $(number_after finished) == 10000"
  equal "$(grep -v -e ^made -e ^killed "$STDOUT" | sort -u)" S,65536,1024,1008,64
  stderr_is_empty
  succeeds qpguard verbs rc 1 run held
  stdout_has 'held rc 1'
  equal "$(count_files '*.ledger')" 0
}

# A rank that the shim decides for when it starts MPI. Its MPI is a stand-in, and it prints its receive queues.
build_rank() {
  program_linked_to libmpi.so.40 'int MPI_Init() { return 0; }'
  cc -xc - -o rank -L. -l:libmpi.so.40 -Wl,-rpath,"$PWD" <<<'int MPI_Init(), printf(const char *, ...); char *getenv(const char *);
    int main(int, char **words) { MPI_Init(); return printf("%s %s\n", getenv("PMIX_NAMESPACE"), getenv(words[1]) ?: "unset") < 0; }'
}

# never_splits: in the output of `killer`, the ranks of each job that got as far as to print agree.
never_splits() {
  equal "$(grep -v ^killed "$STDOUT" | sort -u | cut -d' ' -f1 | uniq --repeated | wc -l)" 0
}

test_jobs_that_meet_when_mpi_starts_never_split_with_ranks_killed_at_random() {
  be_a_large_job
  build_rank
  site_file 'stack = "openib"' 'max-qps = 30' 'rendezvous-timeout = 1' 'record = "~/runs"'
  export OMPI_COMM_WORLD_SIZE=8 OMPI_MCA_orte_num_nodes=2 OMPI_COMM_WORLD_LOCAL_SIZE=4
  ONE_KILL_IN=20 WHOLE_JOBS=1 succeeds killer 9 400 env LD_PRELOAD="$SHIM" ./rank "$QUEUES"
  never_splits
  holds "$(number_after killed) > 8 && $(grep -c S,65536 "$STDOUT") > 160"
  stderr_lacks 'this rank stops' 'internal fault'
  wait_until has_no_helper
  succeeds qpguard report --json runs
  json_is '[.skipped.damaged, .totals.outcomes.changed > 20]' '[0, true]'
}

test_forty_jobs_meet_at_once_in_one_folder_and_each_keeps_its_own_verdict() {
  be_a_large_job
  build_rank
  local job pids=()
  start_nodes n1,n2
  for job in {1..40}; do
    JOB=$job stand_ins n1:2,n2:2 env LD_PRELOAD="$SHIM" SYSFS_PATH="$SYSFS_PATH" \
      QPGUARD_OPTIONS="--stack%3Dopenib --max-qps%3D$((job % 2 ? 16 : 10))" ./rank "$QUEUES" >>out 2>/dev/null &
    pids+=($!)
  done
  wait_for_all "${pids[@]}"
  succeeds cat out
  never_splits
  equal "$(grep -c -E "^[0-9]*[13579] $TWO_QUEUES\$" out) $(grep -c -E '^[0-9]*[02468] S,65536[^:]*$' out)" '80 80'
  equal "$(rendezvous_files)" 0
}

# jobs_and_qps [COMMAND_PREFIX]...
jobs_and_qps() {
  "$@" qpguard status --json | jq --raw-output '"\(.jobs | length) \([.jobs[].held[].qps.current] | add)"'
}

# needs: root
test_two_users_and_fifty_jobs_at_once() {
  mlx5_fabric
  local job
  for job in {1..50}; do
    JOB=$job in_background ranks 2 as_user $((1000 + job % 2)) qpguard verbs rc "$job" signal 19 >>made
  done
  wait_until are_stopped 100 verbs
  equal "$(firmware_peak qps)" 2550
  equal "$(jobs_and_qps)" '50 2550'
  equal "$(jobs_and_qps as_user 1000)" '25 1300'
  pkill -CONT --exact verbs
  wait
  equal "$(grep -c ^made made)" 100
  equal "$(count_files '*.ledger')" 0
}

# scribble OFFSET: fills qpguard's files, from there on, with seeded bytes that are all near 0 or 255.
scribble() {
  local file
  for file in /dev/shm/*/*; do
    seq $RANDOM 999999 | tr 0-9 '\000-\004\373-\377' >noise
    dd if=noise of="$file" bs="$(stat -c %s "$file")" count=1 conv=notrunc seek="$1" oflag=seek_bytes status=none
  done
}

test_scribbled_files_cost_only_counts() {
  be_a_large_job
  local job=(qpguard --max-qps 262144 "${NO_RENDEZVOUS[@]}" --summary verbs rc 5 register 64 print "$QUEUES") offset victim
  RANDOM=9
  for offset in 0 8; do
    clear_nodes
    "${job[@]}" signal 19 rc 5 destroy 10 >victim.out 2>/dev/null &
    victim=$!
    wait_until are_stopped 1 verbs
    scribble $offset
    succeeds qpguard status
    succeeds "${job[@]}"
    stdout_is "$TWO_QUEUES" 'made 5'
    kill -CONT $victim
    wait $victim
    equal "$(xargs <victim.out)" "$TWO_QUEUES made 0"
  done
}

test_a_killed_jobs_truncated_ledger_and_caches_cost_nothing() {
  be_a_large_job
  local job=(qpguard --max-qps 262144 "${NO_RENDEZVOUS[@]}" verbs rc 2 print "$QUEUES" run held) size
  for size in 0 100; do
    exits 137 "${job[@]}" signal 9
    truncate --size $size /dev/shm/*/*
    succeeds "${job[@]}"
    stdout_is "$TWO_QUEUES" 'held rc 2' 'made 2'
  done
}

# A copy with its format's name and magic patched plays the other build.
test_a_build_with_another_ledger_format_can_replace_ours_in_mid_job() {
  mlx5_fabric
  cp -r "$PREFIX" old
  qpguard verbs rc 3 signal 19 rc 1 run "PATH=$HOME/old/bin:$PATH held" >first.out &
  local first=$!
  wait_until are_stopped 1 verbs
  LC_ALL=C sed -i 's/v3[.]ledger/v9.ledger/g; s/qpguard3/qpguard9/g' "$PREFIX/bin/qpguard" "$SHIM"
  succeeds qpguard verbs rc 5 run "PATH=$HOME/old/bin:$PATH held; ls /dev/shm/*"
  stdout_has 'held rc 3' .v3.ledger .v9.ledger
  kill -CONT $first
  wait $first
  equal "$(xargs <first.out)" 'held rc 4 made 4'
}
