# shellcheck shell=bash
# In the sandbox: the CPU time that a scheduler's hook takes for one task of 896, on a node with an adapter.

# row TITLE COMMAND...
row() {
  COUNT_CPU=1 "$LAB/race" 1001 1 "${@:2}" ::: ./bash-script 2>&1 >/dev/null |
    awk -v title="$1" '{ printf "%-46s %.2f ms of CPU; a bash script that prints one line %.2f ms\n", title, $1 / 1e3, $2 / 1e3 }'
}

measure() {
  mock_adapter mlx5_0
  put ./bash-script '#!/bin/bash' 'echo export LD_PRELOAD=libqpguard.so'
  chmod +x bash-script
  export SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=896 SLURM_STEP_TASKS_PER_NODE='28(x32)' SLURM_NODEID=0
  export SLURM_PROCID=5 SLURM_LOCALID=5 SLURM_JOB_USER=root SLURM_JOB_PARTITION=lab
  put ./config no_shell=1

  row "TaskProlog, no site file" "$HOOKS/slurm/task-prolog"
  site_file 'mode = "act"' 'max-qps = 262144' '[partition.old]' 'max-qps = 65000'
  row "TaskProlog" "$HOOKS/slurm/task-prolog"
  row "What the SPANK plugin runs" qpguard hook task-1
  row "The same under --qpguard=act" qpguard hook task-1 act
  SGE_JOB_SPOOL_DIR=$PWD row "Grid Engine's starter, and a static program" "$HOOKS/gridengine/starter" hello.musl-static
  seq --format '[user.u%g]'$'\n''mode = "off"' 5000 >>/etc/qpguard.toml
  row "TaskProlog, with overrides for 5,000 users" "$HOOKS/slurm/task-prolog"

  # Once the query is cached, the loader need not search for the mock.
  site_file 'max-qps = 262144' 'stack = "ucx"'
  LD_LIBRARY_PATH=$LAB/mock-verbs MOCK_DEVICE=mlx5_0 qpguard true
  row "TaskProlog, where the site names its stack" "$HOOKS/slurm/task-prolog"
}
