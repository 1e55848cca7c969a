# shellcheck shell=bash
# Under the wrapper, a program sees what it sees under `env`.

# observed ENV_OPTIONS WRAPPER...: runs `observe` with awkward arguments and descriptors.
observed() {
  local signals
  read -r -a signals <<<"$1"
  as_rank 3584 128 env "${signals[@]}" "${@:2}" observe '' --max-qps -- $'\xff\n' 'a b' <&- 9</dev/null
}

test_arguments_descriptors_signals_and_status_are_those_under_env() {
  mock_adapter mlx5_0
  umask 027
  local signals under_env
  for signals in '' '--ignore-signal=PIPE,CHLD --block-signal=USR1' --block-signal=CHLD,PIPE,XFSZ; do
    exits 7 observed "$signals" env
    stdout_has 'descriptor 9'
    stdout_lacks 'descriptor 0'
    under_env=$(<"$STDOUT")
    exits 7 observed "$signals" qpguard
    stdout_is "$under_env"
    exits 7 observed "$signals" qpguard --max-qps 262144 --
    stdout_is "$under_env"
  done
}

test_the_pid_is_kept_and_a_fatal_signal_is_the_programs() {
  put_script ./program 'echo $$' 'kill -TERM $$'
  exits 143 sh -c 'echo $$ && exec qpguard ./program'
  stdout_lines 2 "$(head -1 "$STDOUT")"
}

test_a_program_that_cannot_run_gives_the_status_of_env() {
  exits 127 qpguard ./absent
  stderr_has 'qpguard: ./absent: No such file'
  put ./script 'echo no hash-bang'
  exits 126 qpguard ./script
  chmod +x script
  succeeds qpguard ./script
  stdout_is 'no hash-bang'
}

test_a_wrong_command_line_gives_status_125() {
  exits 125 qpguard --max-qps 0 true
  stderr_has --max-qps
  exits 125 qpguard --max-qp 9 true
  stderr_has --max-qps
  exits 125 qpguard
}

only_the_shim_was_added() {
  stdout_lines 1 "LD_PRELOAD=$SHIM"
  stdout_lacks "$QUEUES=" UCX_
  stderr_is_empty
}

test_with_no_adapter_or_no_launcher_only_the_shim_is_added() {
  succeeds as_rank 100000 1000 qpguard env
  only_the_shim_was_added
  mock_adapter mlx5_0
  succeeds qpguard env
  only_the_shim_was_added
  succeeds qpguard grep -q libqpguard /proc/self/maps
  succeeds qpguard --no-preload env
  stdout_lacks LD_PRELOAD
}

test_a_bare_name_that_mpirun_would_find_here_still_starts() {
  cp /bin/echo here
  succeeds openmpi n1:1 here unwrapped
  stdout_is unwrapped
  succeeds openmpi n1:1 qpguard here wrapped
  stdout_is wrapped
  exits 127 qpguard here alone
}

test_other_preloads_are_kept() {
  LD_PRELOAD=libm.so.6 succeeds qpguard printenv LD_PRELOAD
  stdout_is "$SHIM:libm.so.6"
}

test_address_sanitizer_programs_run_directly_and_behind_a_script() {
  exits 1 env LD_PRELOAD=libm.so.6 observe.asan
  stderr_has 'does not come first'
  exits 7 qpguard observe.asan
  exits 7 qpguard sh -c observe.asan
}

test_a_soft_memlock_limit_is_raised_to_the_hard_one() {
  ulimit -l 2048
  ulimit -S -l 64
  succeeds qpguard bash -c 'ulimit -S -l'
  stdout_is 2048
}

# acts_once WRAPPER...
acts_once() {
  succeeds stand_ins n1:2,n2:2 "$@" settings.mpich "$QUEUES" LD_PRELOAD
  stdout_lines 4 "$QUEUES=$TWO_QUEUES LD_PRELOAD=$SHIM"
  stderr_count 1 'qpguard: '
}

test_wrapping_twice_equals_wrapping_once() {
  local options=(--stack openib --max-qps 16)
  put_script ./script 'exec "$@"'
  acts_once qpguard "${options[@]}" qpguard
  acts_once qpguard qpguard "${options[@]}"
  acts_once qpguard "${options[@]}" ./script qpguard
  acts_once qpguard "${options[@]}" ./script qpguard "${options[@]}"
}

test_an_inner_wrapper_on_some_ranks_only_cannot_undo_what_all_agreed() {
  # shellcheck disable=SC2016 # the rank expands it
  put_script ./script 'if [ "$OMPI_COMM_WORLD_RANK" = 3 ]; then set -- qpguard --max-qps 999 "$@"; fi' 'exec "$@"'
  succeeds stand_ins n1:2,n2:2 qpguard --stack openib --max-qps 16 --rendezvous-timeout 3 ./script printenv "$QUEUES"
  stdout_lines 4 "$TWO_QUEUES"
}

test_a_full_read_only_or_world_writable_dev_shm_costs_nothing_but_time() {
  mock_adapter mlx5_0
  local fault
  for fault in full ro noexec world_writable; do
    mount -t tmpfs tmpfs /dev/shm
    case $fault in
      full) fill_dev_shm ;;
      world_writable) mkdir -m 777 /dev/shm/qpguard-0 ;;
      *) mount --options-mode ignore -o remount,$fault /dev/shm ;;
    esac
    succeeds stand_ins head:2,n1:2 qpguard --stack openib --max-qps 16 sh -c "printenv $QUEUES; grep qpg /proc/self/maps"
    stdout_lines 4 "$TWO_QUEUES"
    stdout_has "$SHIM"
    stderr_lacks ld.so
  done
}
