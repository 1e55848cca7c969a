# shellcheck shell=bash
# The rendezvous itself: what it decides from, what it costs, and storage that is missing, full or left dirty.

# A cluster on which Open MPI over openib ran 1,792 ranks and died at 3,584. No limit is given.
test_1792_ranks_on_adapters_of_262144_are_left_alone() {
  put_script ./show "echo \${$QUEUES:-unset}"
  mlx5_fabric max_qp=262144
  succeeds stand_ins "$(even_hosts 64 28)" qpguard --stack openib@1.10 ./show
  stdout_lines 1792 unset
  stderr_is_empty
  # Before they met, each rank could count on only 131,000.
  [[ -d .cache/qpguard ]] || fail "expected a rendezvous"
}

test_all_3584_ranks_on_adapters_of_262144_get_two_receive_queues() {
  mlx5_fabric max_qp=262144
  succeeds stand_ins "$(even_hosts 128 28)" qpguard --stack openib@1.10 printenv "$QUEUES"
  stdout_lines 3584 "$TWO_QUEUES"
  stderr_count 1 'qpguard: '
  stderr_has 'the limit is 262,144'
  equal "$(rendezvous_files)" 0
}

test_the_real_layout_decides() {
  mlx5_fabric dc=0
  # Two ranks on a node need 16 QPs, and four need 32.
  succeeds mpich n1:2,n2:2,n3:2 qpguard --max-qps 20 settings.mpich UCX_NUM_EPS
  stdout_lines 6 UCX_NUM_EPS=unset
  stderr_is_empty
  succeeds mpich n1:1,n2:4,n3:1 qpguard --max-qps 20 settings.mpich UCX_NUM_EPS
  stdout_lines 6 UCX_NUM_EPS=257
}

test_the_lowest_real_limit_decides() {
  mlx5_fabric max_qp=17 dc=0
  succeeds mpich n1:2,n2:2,n3:2 qpguard settings.mpich UCX_NUM_EPS
  stdout_lines 6 UCX_NUM_EPS=unset
  mlx5_fabric max_qp=17 dc=0
  mlx5_node n3 max_qp=13
  succeeds mpich n1:2,n2:2,n3:2 qpguard settings.mpich UCX_NUM_EPS
  stdout_lines 6 UCX_NUM_EPS=257
  stderr_has 'the limit is 13'
}

# touches_no_shared_storage OPTION...: for rank 0 of four, alone. It would wait an hour for the others.
touches_no_shared_storage() {
  PMIX_NAMESPACE=1 succeeds as_rank 4 2 job strace --follow-forks --output calls \
    qpguard --rendezvous /shared --rendezvous-timeout 3600 "$@" settings.mpich UCX_TLS
  if grep -v execve calls | grep -e '"/shared' -e nanosleep; then fail "it touched the folder or waited"; fi
}

test_a_job_that_needs_no_agreement_touches_no_shared_storage_and_waits_for_nothing() {
  mlx5_fabric
  touches_no_shared_storage
  touches_no_shared_storage --max-qps 4 --mode observe
  touches_no_shared_storage --max-qps 4 --dry-run
  touches_no_shared_storage --max-qps 4 --transport ud
  stdout_has 'UCX_TLS=^'
}

test_a_job_on_one_node_meets_in_that_nodes_memory() {
  succeeds mpich n1:4 qpguard --max-qps 5 settings.mpich UCX_NUM_EPS
  stdout_lines 4 UCX_NUM_EPS=257
  [[ ! -e .cache ]] || fail "it used the home"
}

WANTS_A_CHANGE=(qpguard --max-qps 8 --rendezvous-timeout 3)

# runs_unchanged_and_says TEXT [OPTION]...
runs_unchanged_and_says() {
  finishes_over_rdma mpich n1:2,n2:2 "${WANTS_A_CHANGE[@]}" "${@:2}" ring.mpich UCX_NUM_EPS
  stdout_lines 4 'ring ok UCX_NUM_EPS=unset'
  stderr_has "$1" '--rendezvous' 'start every rank with `qpguard --transport '
}

test_with_no_shared_folder_the_job_runs_unchanged_and_is_told_what_restores_the_rescue() {
  mlx5_fabric dc=0
  give_own_home n2
  runs_unchanged_and_says 'ranks 2-3 did not come'

  local cure
  read -r -a cure < <(grep -o -m 1 -P 'with `\K[^`]+' "$STDERR")
  mlx5_fabric max_qp=8 dc=0
  finishes_over_rdma mpich n1:2,n2:2 "${cure[@]}" alltoall.mpich
  mkdir /run/lab/scratch
  finishes_over_rdma mpich n1:2,n2:2 qpguard --rendezvous /run/lab/scratch alltoall.mpich
  stderr_has Using
}

test_with_a_full_folder_the_job_runs_unchanged() {
  mlx5_fabric dc=0
  mount --mkdir -t tmpfs -o size=4k tmpfs full
  fallocate --length 4k full/filler
  runs_unchanged_and_says 'No space left on device' --rendezvous full
  equal "$(ls -A full)" filler
}

test_with_a_read_only_folder_the_job_runs_unchanged() {
  mlx5_fabric dc=0
  mount --mkdir -t tmpfs -o ro tmpfs sealed
  runs_unchanged_and_says 'Read-only file system' --rendezvous sealed
  stderr_count 1 'qpguard: '

  mkdir open
  on n2 mount --bind -o ro "$HOME/open" "$HOME/open"
  runs_unchanged_and_says 'ranks 2-3 did not come' --rendezvous open
}

test_a_named_folder_may_start_with_a_tilde_or_hold_variables() {
  mlx5_fabric dc=0
  local show=(ring.mpich UCX_NUM_EPS)
  BEFORE_LAUNCHER='qpguard --max-qps 8 --rendezvous=~/typed' succeeds mpich n1:2,n2:2 "${show[@]}"
  stdout_lines 4 'ring ok UCX_NUM_EPS=257'
  site_file 'max-qps = 8' 'rendezvous = "$HOME/of-$PROJECT"'
  PROJECT=ocean succeeds mpich n1:2,n2:2 qpguard "${show[@]}"
  stdout_lines 4 'ring ok UCX_NUM_EPS=257'
  succeeds mpich n1:2,n2:2 qpguard "${show[@]}"
  stdout_lines 4 'ring ok UCX_NUM_EPS=unset'
  stderr_count 1 '$PROJECT, which is not set'
  equal "$(echo *)" 'of-ocean typed'
}

test_a_read_only_home_gives_way_to_the_working_folder() {
  mount --mkdir -t tmpfs -o ro tmpfs .cache
  succeeds mpich n1:2,n2:2 qpguard --max-qps 8 settings.mpich UCX_NUM_EPS
  stdout_lines 4 UCX_NUM_EPS=257
  equal "$(rendezvous_files)" 0
}

test_ranks_whose_node_has_no_room_in_memory_each_act_for_themselves() {
  start_node n2
  on n2 bash -c "$(declare -f fill_dev_shm); fill_dev_shm"
  succeeds stand_ins n1:2,n2:2 qpguard --max-qps 8 --stack ucx printenv UCX_NUM_EPS
  stdout_lines 4 257
  equal "$(rendezvous_files)" 0
}

test_ranks_that_keep_arriving_are_waited_for() {
  put_script ./late 'sleep $((OMPI_COMM_WORLD_RANK * 2))' 'exec "$@"'
  succeeds stand_ins n1:1,n2:1,n3:1,n4:1,n5:1 ./late qpguard --max-qps 4 --stack ucx --rendezvous-timeout 5 \
    printenv UCX_NUM_EPS
  stdout_lines 5 257
}

test_the_site_file_can_make_ranks_wait_longer_than_the_default() {
  site_file 'rendezvous-timeout = 600'
  put_script ./late 'if [ "$OMPI_COMM_WORLD_RANK" = 1 ]; then sleep 25; fi' 'exec "$@"'
  succeeds stand_ins n1:1,n2:1 ./late qpguard --max-qps 1 --stack ucx printenv UCX_NUM_EPS
  stdout_lines 2 257
}

test_a_rank_that_comes_too_late_changes_nothing() {
  put_script ./late 'if [ "$OMPI_COMM_WORLD_RANK" = 1 ]; then until [ -e gone ]; do sleep 0.05; done; fi' '"$@"' 'touch gone'
  succeeds stand_ins n1:1,n2:1 ./late qpguard --max-qps 1 --stack ucx --rendezvous-timeout 1 settings.mpich UCX_NUM_EPS
  stdout_lines 2 UCX_NUM_EPS=unset
  stderr_has 'rank 1 did not come' 'or had already left'
}

# stop_asleep PID: fails unless that caught it between two looks at the storage, as nearly always.
stop_asleep() {
  local clock_nanosleep=230
  kill -STOP "$1"
  wait_until grep -q 'State:.*stopped' "/proc/$1/status"
  if ! grep -q "^$clock_nanosleep " "/proc/$1/syscall"; then
    kill -CONT "$1"
    return 1
  fi
}

test_the_time_for_which_a_job_is_suspended_is_not_waited_time() {
  put_script ./late 'if [ "$OMPI_COMM_WORLD_RANK" = 2 ]; then until [ -e go ]; do sleep 0.05; done; sleep 0.5; fi' 'exec "$@"'
  start_nodes n1,n2,n3
  in_background stand_ins n1:1,n2:1,n3:1 ./late qpguard --max-qps 2 --stack ucx --rendezvous-timeout 8 \
    printenv UCX_NUM_EPS >job.out 2>job.err
  local job=$! waiting pid
  wait_until has_answers 2
  mapfile -t waiting < <(pgrep --exact qpguard)
  for pid in "${waiting[@]}"; do wait_until stop_asleep "$pid"; done
  sleep 8
  kill -CONT "${waiting[@]}"
  touch go
  wait "$job"
  read_output job
  stdout_lines 3 257
}

test_a_cache_folder_that_each_node_has_to_itself_is_not_where_the_ranks_meet() {
  XDG_CACHE_HOME=/dev/shm/cache succeeds mpich n1:2,n2:2 qpguard --max-qps 8 settings.mpich UCX_NUM_EPS
  stdout_lines 4 UCX_NUM_EPS=257
}

test_a_launch_with_the_id_of_a_killed_one_agrees_and_day_old_files_are_removed() {
  export JOB=reused
  local job=(qpguard --max-qps 4 --stack ucx printenv UCX_NUM_EPS) first
  put_script ./without-last 'if [ "$OMPI_COMM_WORLD_RANK" = 3 ]; then exec sleep infinity; fi' 'exec "$@"'
  start_nodes n1,n2
  in_background stand_ins n1:2,n2:2 ./without-last "${job[@]}" >/dev/null 2>&1
  first=$!
  wait_until has_answers 1
  # shellcheck disable=SC2046 # a list of pids
  kill -KILL $(pgrep --exact qpguard) $(pgrep --newest --exact sleep)
  wait "$first" || true

  succeeds stand_ins n1:2,n2:2 "${job[@]}"
  stdout_lines 4 257
  holds "$(rendezvous_files) > 0"
  touch --date '25 hours ago' .cache/qpguard/.qpguard-*
  JOB=another succeeds stand_ins n1:2,n2:2 "${job[@]}"
  equal "$(rendezvous_files)" 0
}

test_each_mpi_program_of_a_launch_has_a_rendezvous_of_its_own() {
  use_ucx
  mlx5_fabric dc=0
  put_script ./job 'qpguard --max-qps 5 settings.openmpi UCX_NUM_EPS' 'qpguard --max-qps 5 ring.openmpi UCX_NUM_EPS'
  succeeds openmpi n1:2,n2:2 ./job
  stdout_lines 4 UCX_NUM_EPS=257
  stdout_lines 4 'ring ok UCX_NUM_EPS=257'
}

test_with_no_launch_id_there_is_no_wait() {
  succeeds as_rank 4 2 job qpguard --max-qps 4 --rendezvous-timeout 3600 --stack ucx settings.mpich UCX_NUM_EPS
  stdout_is UCX_NUM_EPS=unset
  stderr_has 'no id'
}

test_the_shared_files_hold_no_variable_but_a_stacks() {
  export SECRET_TOKEN=hunter2 UCX_IB_NUM_PATHS=1
  PMIX_NAMESPACE=1 in_background as_rank 2 2 qpguard --max-qps 1 --stack ucx true
  wait_until has_answers 1
  succeeds sh -c 'cat .cache/qpguard/.qpguard-*/*.answers/*'
  stdout_has UCX_IB_NUM_PATHS
  stdout_lacks hunter2
  equal "$(stat --format %a .cache/qpguard/.qpguard-*)" 700
}

test_the_line_that_plan_gives_needs_no_rendezvous() {
  use_openib
  local line
  succeeds qpguard plan --ranks 5 --nodes 3 --max-qps 20 -- alltoall.openmpi
  read -r -a line < <(grep -o 'qpguard --.*' "$STDOUT")
  mlx5_fabric max_qp=20
  give_own_home n2
  finishes_over_rdma openmpi n1:2,n2:2,n3:1 "${line[@]}"
  stdout_has 'alltoall ok'
  [[ ! -e .cache ]] || fail "it held a rendezvous"
}
