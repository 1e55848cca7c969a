# shellcheck shell=bash
# The site file: its overrides, and what a fault in it does.

test_overrides_apply_by_partition_and_queue_and_yield_to_the_command_line() {
  mock_adapter mlx5_0
  site_file 'max-qps = 262144' '[partition.big]' 'max-qps = 500_000' '[queue.all.q]' 'mode = "off"'
  succeeds large_job --dry-run
  stdout_has "=$TWO_QUEUES"
  SLURM_JOB_PARTITION=big succeeds large_job
  stdout_is "$QUEUES=unset LD_PRELOAD=$SHIM"
  QUEUE=all.q succeeds large_job
  stdout_is "$QUEUES=unset LD_PRELOAD=unset"
  succeeds large_job --max-qps 500000
  stdout_has "$QUEUES=unset"
  succeeds qpguard plan --ranks 3584 --nodes 128 --stack openib --partition big
  stdout_has 500,000
}

test_a_sites_stack_yields_to_a_program_whose_mpi_cannot_use_it() {
  local rank=(env PMI_SIZE=2048 PMI_RANK=0 MPI_LOCALNRANKS=128 MPI_LOCALRANKID=0 qpguard --dry-run) stack
  mock_adapter mlx5_0
  for stack in openib openmpi@1.10; do
    site_file 'max-qps = 131072' 'max-memory = "128G"' 'strict = true' "stack = '$stack'"
    exits 125 "${rank[@]}" --stack $stack settings.mpich
    succeeds "${rank[@]}" settings.mpich
    stdout_lacks OMPI_MCA_ UCX_
    succeeds qpguard plan --json --ranks 2048 --nodes 16 -- settings.mpich
    json_is '[.stacks[].stack]' '["ucx"]'
  done
}

test_every_spelling_of_format_1_is_read_whole() {
  put /etc/adapter.txt 'max_qp: 200000'
  site_file $'\xef\xbb\xbf# Saved on Windows\r' $'mode = "ACT"\r' 'max_memory = "64 GiB"' "devinfo = 'adapter.txt'" \
    'summary = "true"' 'quota = "150,000"' 'pool = 1_024' 'partition.inline = { wait = 5 }' \
    '[queue."long.q"]' 'wait = 7' '[queue.all.q]' 'wait = 9'
  succeeds qpguard plan --ranks 64 --nodes 2 --stack ucx --json
  json_is .limit '{"qps": 150000, "memory_bytes": 68719476736}'
  SLURM_JOB_PARTITION=inline succeeds qpguard --dry-run --no-preload
  stdout_is QPGUARD_QUOTA=150000 QPGUARD_POOL=1024 QPGUARD_WAIT=5 QPGUARD_SUMMARY=1
  QUEUE=long.q succeeds qpguard --dry-run
  stdout_has QPGUARD_WAIT=7
  QUEUE=all.q succeeds qpguard --dry-run
  stdout_has QPGUARD_WAIT=9
}

# changes_nothing FAULT LINE...: under such a file the job is left alone, and is told the fault.
changes_nothing() {
  site_file "${@:2}"
  succeeds large_job --max-qps 262144
  stdout_is "$QUEUES=unset LD_PRELOAD=unset"
  stderr_count 1 "qpguard: "
  stderr_has "/etc/qpguard.toml, line" "$1" "changes nothing"
}

test_any_fault_makes_qpguard_change_nothing_and_is_named() {
  changes_nothing 'the nearest is `mode = "off"`' 'mode = off'
  changes_nothing 'line 1: `switched off for now`' 'switched off for now' 'mode = "off"'
  changes_nothing 'line 2: unknown key `stirct`; the nearest is `strict`' 'wait = 1' 'stirct = true'
  changes_nothing 'the nearest is `observe`' 'mode = "observ"'
  changes_nothing 'line 2: `rails` cannot be `0`' '[partition.elsewhere]' 'rails = 0'
  changes_nothing 'line 2: /etc/gone.txt: No such file' 'wait = 1' 'devinfo = "gone.txt"'
}

test_a_file_that_cannot_be_read_counts_as_a_fault() {
  ln -s /run/unmounted/qpguard.toml /etc/qpguard.toml
  succeeds large_job --max-qps 262144
  stdout_is "$QUEUES=unset LD_PRELOAD=unset"
  stderr_has "/etc/qpguard.toml: No such file"
}

test_a_fault_leaves_the_memlock_limit_alone_and_stops_no_job() {
  site_file 'strict = true' 'max-qps = 1' 'mode = off'
  ulimit -S -l 64
  succeeds as_rank 3584 128 qpguard --stack openib bash -c 'ulimit -S -l'
  stdout_is 64
}

test_plan_and_doctor_name_a_fault() {
  site_file 'mod = "off"'
  exits 2 qpguard plan --ranks 4 --nodes 2 --stack ucx
  stderr_has 'line 1: unknown key `mod`; the nearest is `mode`' '--config /dev/null'
  succeeds qpguard plan --ranks 4 --nodes 2 --stack ucx --config /dev/null
  SYSFS_PATH=$HOME exits 1 qpguard doctor
  stdout_has "no RDMA adapter" 'the nearest is `mode`'
}

test_a_fault_in_the_users_own_file_stops_the_job() {
  put mine.toml 'stirct = true'
  exits 125 large_job --config mine.toml
  stderr_has 'mine.toml, line 1: unknown key `stirct`'
  exits 125 large_job --config absent.toml
  stderr_has "absent.toml: No such file"
}

test_after_a_fault_the_hooks_do_nothing_but_log_it() {
  mlx5_fabric
  site_file 'max-qps = 2' 'mode = off'
  QPGUARD_LOG=debug SLURM_JOB_ID=1 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_TASKS_PER_NODE=4 succeeds "$HOOKS/slurm/task-prolog"
  equal "[$(<"$STDOUT")]" '[]'
  stderr_has "line 2"
  SGE_JOB_SPOOL_DIR=$HOME succeeds "$HOOKS/gridengine/starter" printenv
  stdout_lacks LD_PRELOAD QPGUARD_

  listen_to_syslog
  "$HOOKS/slurm/prolog"
  wait_until grep -q 'qpguard.toml, line 2' syslog
  test ! -e /run/qpguard
}
