# shellcheck shell=bash
# The decision that the shim asks for when MPI starts.

CHANGED='ring ok UCX_NUM_EPS=257'

set_up() {
  use_ucx
  mlx5_fabric dc=0
  site_file 'max-qps = 5'
}

test_the_program_is_left_no_signal_child_or_descriptor_and_its_threads_see_a_whole_environment() {
  site_file 'max-qps = 2' 'stack = "ucx"'
  LD_PRELOAD=$SHIM succeeds stand_ins n1:1,n2:1 start-watcher word
  stdout_lines 2 'MPI_Init(2, word) errno=33 UCX_NUM_EPS=257'
  stdout_lines 2 'result=7 signals=0 blocked=0 forks=0 misreadings=0 reaped=0 children=0 descriptors=0'
}

test_it_works_with_closed_descriptors_an_ignored_sigchld_and_under_valgrind() {
  site_file 'max-qps = 2' 'stack = "ucx"'
  export LD_PRELOAD=$SHIM
  succeeds stand_ins n1:1,n2:1 sh -c 'exec start-watcher word <&- 2>&-'
  stdout_count 2 UCX_NUM_EPS=257
  succeeds stand_ins n1:1,n2:1 valgrind --quiet --fair-sched=yes --tool=none start-watcher word
  stdout_count 2 UCX_NUM_EPS=257
  set_up
  succeeds mpich n1:2,n2:2 env --ignore-signal=CHLD ring.mpich UCX_NUM_EPS
  stdout_lines 4 "$CHANGED"
}

test_every_call_that_starts_mpi_is_caught() {
  set_up
  succeeds mpich n1:2,n2:2 qpguard env ring.mpich thread UCX_NUM_EPS
  stdout_lines 4 "$CHANGED"
  succeeds mpich n1:2,n2:2 qpguard env ring.mpich session UCX_NUM_EPS
  stdout_lines 4 'at the session: 257'
}

test_a_rank_that_starts_the_tools_interface_first_agrees_with_the_others() {
  use_openib
  mlx5_fabric
  site_file 'max-qps = 12'
  # Open MPI reads the receive queues at that call, and ranks that differ in them crash.
  finishes_over_rdma openmpi n1:2,n2:2 qpguard env ring.openmpi tools "$QUEUES"
  stdout_count 4 "ring ok $QUEUES=S,"
}

test_what_the_program_has_set_by_then_is_the_users() {
  set_up
  succeeds mpich n1:2,n2:2 qpguard env ring.mpich UCX_NUM_EPS=3 UCX_NUM_EPS
  stdout_lines 4 'ring ok UCX_NUM_EPS=3'
  stderr_has 'your UCX_NUM_EPS=3 is kept'
}

test_a_profiler_before_or_after_the_shim_sees_each_rank_once_and_never_the_helper() {
  set_up
  local preloads
  for preloads in "$LAB/profiler.so:$SHIM" "$SHIM:$LAB/profiler.so"; do
    succeeds openmpi n1:2,n2:2 -x LD_PRELOAD="$preloads" ring.openmpi UCX_NUM_EPS
    stdout_lines 4 "$CHANGED"
    stderr_count 4 'profiler saw MPI_Init'
    stderr_count 4 'profiler loaded'
  done
}

test_mpi4py_gets_its_own_mpi_and_not_a_stub_that_was_loaded_earlier() {
  set_up
  succeeds openmpi n1:2,n2:2 qpguard /usr/bin/python3 -c "import ctypes; ctypes.CDLL('$LAB/serial-mpi.so')
exec(open('$ROOT/tests/programs/alltoall.py').read())"
  stdout_has 'alltoall ok'
  stderr_has 'qpguard: over ucx'
}

test_a_program_that_probes_for_mpi_finds_it_only_if_it_is_there() {
  local probe
  cc -fPIC -no-pie "$ROOT/tests/programs/mpi-probe.c" -o exports-nothing
  for probe in mpi-probe mpi-probe.lazy ./exports-nothing; do
    LD_PRELOAD=$SHIM succeeds $probe
    stdout_is serial
    LD_PRELOAD=$SHIM:libmpich.so.12 succeeds $probe
    stdout_is parallel
  done
}

test_a_program_that_never_starts_mpi_is_never_planned_or_warned_about() {
  mlx5_fabric
  local program
  for program in hostname '/usr/bin/python3 --version'; do
    # shellcheck disable=SC2086 # the program has an argument
    succeeds as_rank 20000 100 qpguard $program
    stderr_is_empty
  done
}

test_with_no_executable_the_rank_goes_on_unchanged() {
  set_up
  rm "$PREFIX/bin/qpguard"
  LD_PRELOAD=$SHIM succeeds mpich n1:2,n2:2 ring.mpich UCX_NUM_EPS
  stdout_lines 4 'ring ok UCX_NUM_EPS=unset'
  stderr_is_empty
}

# needs: root
test_an_executable_that_another_user_has_put_beside_the_shim_is_not_run() {
  mkdir -m 1777 shared
  cp "$SHIM" shared
  put_script shared/qpguard "touch $HOME/ran"
  LD_PRELOAD=$HOME/shared/libqpguard.so succeeds as_rank 2 2 start-watcher word
  rm ran
  chown 1234 shared/qpguard
  LD_PRELOAD=$HOME/shared/libqpguard.so succeeds as_rank 2 2 start-watcher word
  [[ ! -e ran ]] || fail "it was run"
}

test_the_innermost_launcher_counts_and_an_outer_wrappers_options_are_inherited() {
  mlx5_fabric dc=0
  start_nodes n1,n2
  local inner=(mpirun.mpich -launcher ssh -launcher-exec "$(command -v node-ssh)" -hosts 'n1:2,n2:2')
  put_script ./job "${inner[*]} ring.mpich UCX_NUM_EPS"
  succeeds openmpi localhost:1 qpguard --max-qps 5 ./job
  stdout_lines 4 "$CHANGED"
}

# helpers_of_rank_1: the pids of the helpers on n2.
helpers_of_rank_1() {
  pgrep --ns "$(<"$NODES/n2/pid")" --nslist uts --full 'qpguard hook start'
}

# Starts three ranks, of which the last is held back until ./go exists. The first two are then bound.
start_job_with_late_rank() {
  site_file 'max-qps = 2' 'stack = "ucx"' 'rendezvous-timeout = 200'
  put_script ./job 'if [ "$OMPI_COMM_WORLD_RANK" = 2 ]; then until [ -e go ]; do sleep 0.05; done; fi' \
    "LD_PRELOAD=$SHIM exec start-watcher word"
  start_nodes n1,n2,n3
  in_background stand_ins n1:1,n2:1,n3:1 ./job >job.out 2>job.err
  wait_until has_answers 2
}

test_a_bound_rank_whose_helper_is_killed_runs_another() {
  start_job_with_late_rank
  local job=$!
  kill -KILL "$(helpers_of_rank_1)"
  touch go
  wait "$job"
  read_output job
  stdout_count 3 UCX_NUM_EPS=257
  stdout_count 3 'signals=0'
}

has_new_helper() {
  local helper
  helper=$(helpers_of_rank_1) && [[ $helper != "$1" ]]
}

test_a_bound_rank_that_can_keep_no_helper_stops_rather_than_guess() {
  start_job_with_late_rank
  local helper=none
  for _ in 1 2 3 4; do
    wait_until has_new_helper "$helper"
    helper=$(helpers_of_rank_1)
    kill -KILL "$helper"
  done
  wait_until grep -q 'this rank stops' job.err
  [[ ! -s job.out ]] || fail "a rank started MPI"
}

has_no_helper() {
  ! helpers_of_rank_1 >/dev/null
}

test_a_waiting_rank_still_takes_its_signals_and_its_helper_ends_with_it() {
  start_job_with_late_rank
  kill -TERM "$(pgrep --ns "$(<"$NODES/n2/pid")" --nslist uts --oldest --exact start-watcher)"
  wait_until has_no_helper
}
