# shellcheck shell=bash
# Debian's libpsm and libpsm2, on the mock driver, judge how hardware contexts are shared.

# have_contexts RANKS CONTEXTS: of the held jobs' ranks, so many were granted so many different contexts.
have_contexts() {
  read_held_jobs
  stdout_count "$1" granted
  equal "$(grep -o 'context=[0-9]*' "$STDOUT" | sort -u | wc -l)" "$2"
}

# wrapped RANKS [OPTION]...: holds one node's part of a wrapped job.
wrapped() {
  hold "$1" ranks "$1" qpguard "${@:2}" "$OPEN"
}

# over_psm [WRAPPER]: holds an Open MPI job of 16 ranks.
over_psm() {
  hold 16 openmpi localhost:16 --mca pml cm --mca mtl psm -x PSM_DEVICES=self,shm,ipath "$@" alltoall.openmpi
}

test_a_second_job_starts_under_mpirun_with_open_mpis_own_psm_component() {
  psm_node qib 48 16
  over_psm
  over_psm
  have_contexts 16 16
  stderr_has 'network down (err=26)'

  psm_node qib 48 16
  over_psm qpguard
  over_psm qpguard
  have_contexts 32 8
  stderr_lacks err=
  stderr_count 2 '16 ranks share 4 of the 16'
}

# needs: root
test_a_second_job_starts_under_srun() {
  psm_node qib 48 16
  start_slurm 1 48
  # Bare, the library is given no local count, and takes one context for each of the first 16 ranks.
  hold 16 srun -n 16 "$OPEN"
  hold 8 srun -n 8 "$OPEN"
  have_contexts 16 16
  stderr_has 'network down'

  psm_node qib 48 16
  hold 16 srun -n 16 qpguard "$OPEN"
  hold 8 srun -n 8 qpguard "$OPEN"
  have_contexts 24 6
  stderr_lacks 'network down'
}

test_a_job_that_fills_the_node_takes_every_context() {
  local chip
  for chip in qib hfi1; do
    psm_node $chip 48 16
    wrapped 48
    have_contexts 48 16
    stdout_count 48 count=3
    stderr_lacks qpguard:
  done
}

# needs: root
test_few_ranks_that_own_the_node_under_slurm_share_nothing() {
  psm_node qib 48 16
  start_slurm 1 48
  local ownership
  for ownership in --exclusive --cpus-per-task=12; do
    psm_node qib 48 16
    hold 4 srun $ownership -n 4 qpguard "$OPEN"
    have_contexts 4 4
    stdout_count 4 count=0
  done
}

# shares_nothing VARIABLE=VALUE...
shares_nothing() {
  psm_node qib 48 16
  hold 4 ranks 4 env "$@" qpguard "$OPEN"
  have_contexts 4 4
  stdout_count 4 count=0
}

test_few_ranks_that_own_the_node_by_slots_or_threads_share_nothing() {
  put ./hosts 'head 48 all.q UNDEFINED'
  shares_nothing NSLOTS=96
  shares_nothing OMP_NUM_THREADS=12
  shares_nothing NSLOTS=49 PE_HOSTFILE=hosts
}

test_with_a_context_for_each_core_nobody_shares() {
  psm_node hfi1 16 16
  local size
  for size in 7 5 3 1; do wrapped $size; done
  have_contexts 16 16
  stdout_count 16 count=0
}

test_under_smt_half_the_threads_are_half_the_node() {
  export SLURM_CPUS_ON_NODE=16
  psm_node hfi1 16 16 2
  wrapped 16
  wrapped 16
  have_contexts 32 16
  psm_node hfi1 16 16 2
  wrapped 16 --cores 16
  have_contexts 16 16
}

test_the_options_choose_a_ratio() {
  psm_node qib 48 16
  wrapped 10 --ranks-per-context 3
  have_contexts 10 4
  psm_node hfi1 16 16
  wrapped 10 --spawn
  have_contexts 10 2
}

test_the_users_variables_are_kept_unless_an_option_outranks_them() {
  local theirs
  for theirs in PSM2_RANKS_PER_CONTEXT=1 PSM2_SHAREDCONTEXTS=0 PSM2_MULTI_EP=1 PSM2_SHAREDCONTEXTS_MAX=8; do
    psm_node hfi1 48 16
    hold 8 ranks 8 env $theirs qpguard "$OPEN"
    have_contexts 8 8
    psm_node hfi1 48 16
    hold 8 ranks 8 env $theirs qpguard --ranks-per-context 2 "$OPEN"
    have_contexts 8 4
  done
}

# The first rank sees 3 free and is killed. By the time the others start, all 16 are free.
test_late_ranks_get_what_a_killed_first_rank_decided() {
  psm_node hfi1 48 16
  hold_neighbour 13
  export OMPI_COMM_WORLD_SIZE=32 OMPI_COMM_WORLD_LOCAL_SIZE=16 PMIX_NAMESPACE=late
  OMPI_COMM_WORLD_LOCAL_RANK=0 exits 137 qpguard --stack psm2 sh -c 'kill -KILL $$'
  release
  local rank
  for rank in {0..15}; do OMPI_COMM_WORLD_LOCAL_RANK=$rank hold 1 qpguard --stack psm2 "$OPEN"; done
  have_contexts 16 3
  stderr_lacks '[psm-contexts]'
}

test_a_job_that_cannot_have_its_contexts_is_told_once_who_holds_them() {
  psm_node qib 48 16
  hold_neighbour 15
  unset PSM_HOLD
  run ranks 12 qpguard "$OPEN"
  stderr_count 1 'qpguard: [psm-contexts]'
  stderr_has '3 contexts; 1 of 16 are free' 'psm-open (15 ranks' 'the link is up'
}

test_more_ranks_than_any_sharing_can_hold_are_told_the_most() {
  psm_node qib 96 16
  succeeds ranks 65 qpguard --stack psm true
  stderr_count 1 '[psm-contexts]'
  stderr_has 'at most 64 ranks'
}

test_a_link_that_is_down_is_not_taken_for_a_lack_of_contexts() {
  psm_node qib 48 16
  put /sys/class/infiniband/qib0/ports/1/state '1: DOWN'
  run ranks 4 qpguard "$OPEN"
  stderr_count 1 'qpguard: [link-down]'
  stderr_lacks '[psm-contexts]'
}

test_wait_outlasts_the_neighbour() {
  psm_node qib 48 16
  hold_neighbour 16
  PSM_HOLD='' in_background ranks 4 qpguard --wait 60 "$OPEN" >job.out 2>job.err
  local job=$!
  wait_until grep -q waits job.err
  release
  wait $job
  read_output job
  stdout_count 4 granted
  stderr_count 1 'waits for 1 hardware context'
  stderr_lacks '[psm-contexts]'
}

test_a_wait_that_runs_out_names_the_cause() {
  psm_node qib 48 1
  hold_neighbour 1
  succeeds ranks 2 qpguard --stack psm --wait 1 true
  stderr_count 1 'waits for 1 hardware context'
  stderr_count 1 '[psm-contexts]'
}

test_on_several_adapters_the_count_is_still_exact() {
  # The library alone takes its cap on each adapter.
  psm_node hfi1 48 8,8
  HFI_SELECTION_ALG='Round Robin All' PSM2_MAX_CONTEXTS_PER_JOB=3 hold 12 ranks 12 hinted "$OPEN"
  have_contexts 12 6

  psm_node hfi1 48 8,8
  for _ in 1 2 3 4; do wrapped 12; done
  have_contexts 48 12
  stdout_count 24 unit=1

  psm_node qib 48 8,8
  wrapped 44
  have_contexts 44 12

  psm_node hfi1 48 16,16
  HFI_UNIT=1 wrapped 12
  have_contexts 12 3
  stdout_count 12 unit=1
}

test_multirail_takes_its_share_on_each_adapter() {
  psm_node qib 48 16,16
  PSM_MULTIRAIL=0 succeeds ranks 12 qpguard --stack psm printenv PSM_SHAREDCONTEXTS_MAX
  stdout_lines 12 6
  PSM_MULTIRAIL=1 succeeds ranks 12 qpguard --stack psm printenv PSM_SHAREDCONTEXTS_MAX
  stdout_lines 12 3
}

test_a_renamed_folder_and_a_missing_free_count_change_nothing() {
  psm_node qib 48 16
  mv /sys/class/infiniband/{qib0,ibp3s0}
  rm /sys/class/infiniband/ibp3s0/nfreectxts
  succeeds ranks 8 qpguard --stack psm printenv PSM_SHAREDCONTEXTS_MAX
  stdout_lines 8 2
}

test_the_local_count_is_supplied_only_where_it_is_known() {
  psm_node hfi1 48 16
  export SLURM_STEP_NUM_TASKS=12 SLURM_NODEID=1 SLURM_LOCALID=3
  SLURM_STEP_TASKS_PER_NODE=4,8 succeeds qpguard --no-preload printenv MPI_LOCALNRANKS MPI_LOCALRANKID \
    PSM2_MAX_CONTEXTS_PER_JOB FI_OPX_ENDPOINTS_PER_HFI_CONTEXT
  stdout_is 8 3 2 4
  clear_nodes
  SLURM_STEP_TASKS_PER_NODE=4,9 succeeds qpguard --no-preload env
  stdout_lacks MPI_LOCAL PSM2_MAX
}

test_an_open_mpi_job_on_one_node_takes_no_context_and_is_left_alone() {
  psm_node hfi1 48 16
  hold_neighbour 16
  succeeds openmpi localhost:4 --mca pml cm --mca mtl psm2 qpguard alltoall.openmpi
  stdout_is 'alltoall ok ranks=4'
  stderr_lacks qpguard:
}

# over_libfabric WRAPPER...
over_libfabric() {
  psm_node hfi1 48 16
  hold 4 openmpi localhost:4 --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include psm2 -x FI_PROVIDER=psm2 \
    -x PSM2_DEVICES=self,shm,hfi "$@" alltoall.openmpi
}

test_libfabric_shares_only_once_multi_ep_is_off() {
  over_libfabric env PSM2_MAX_CONTEXTS_PER_JOB=1
  have_contexts 4 4
  over_libfabric qpguard
  have_contexts 4 1
}

test_btl_ofi_is_left_out_unless_it_was_asked_for() {
  psm_node hfi1 8 8
  OMPI_MCA_btl=^openib succeeds stand_ins n1:6,n2:6 qpguard settings.openmpi OMPI_MCA_btl
  stdout_lines 12 OMPI_MCA_btl=^openib,ofi
  stderr_count 1 'second hardware context'
  OMPI_MCA_btl=self,ofi succeeds ranks 6 qpguard settings.openmpi OMPI_MCA_btl
  stdout_lines 6 OMPI_MCA_btl=self,ofi
  stderr_count 1 '[psm-contexts]'
  stderr_has "12 contexts with Open MPI's btl/ofi" 'at most 4 ranks'
}

test_plan_works_off_the_node() {
  local plan=(qpguard plan --contexts 16 --cores 48 --nodes 2 --json)
  succeeds "${plan[@]}" --stack psm --ranks 16
  json_is '[.verdict, .env.PSM_SHAREDCONTEXTS_MAX]' '["changed", "2"]'
  succeeds "${plan[@]}" --stack psm2 --ranks 8 --job-cores 48
  json_is .verdict '"fits"'
  succeeds "${plan[@]}" --stack opx --ranks 96
  json_is .env.FI_OPX_ENDPOINTS_PER_HFI_CONTEXT '"3"'
  exits 1 "${plan[@]}" --stack psm --ranks 130
  json_is .most_ranks_per_node 64
  exits 2 qpguard plan --ranks 8 --nodes 1 --stack psm
  stderr_has --contexts
}

test_a_psm_program_behind_a_script_or_under_a_plain_preload_shares_when_psm_starts() {
  psm_node qib 48 16
  succeeds ranks 8 hinted "$OPEN"
  stdout_lacks count=4
  succeeds ranks 8 qpguard env "$OPEN"
  stdout_count 8 count=4
  LD_PRELOAD=$SHIM:$LD_PRELOAD succeeds ranks 8 "$OPEN"
  stdout_count 8 count=4
}

test_a_scripts_own_sharing_does_not_clash_with_ours() {
  psm_node qib 48 16
  put_script ./job 'export PSM_RANKS_PER_CONTEXT=2' "exec $OPEN"
  succeeds ranks 12 qpguard ./job
  stdout_count 12 granted
}

# needs: root
test_a_launch_inside_a_step_is_not_held_to_the_steps_cap() {
  psm_node hfi1 48 48
  local driver=$LD_PRELOAD
  unset LD_PRELOAD
  # shellcheck disable=SC2016 # the task expands it
  put_script ./task "export LD_PRELOAD=\$LD_PRELOAD:$driver" "mpirun.mpich -launcher fork -n 12 $OPEN"
  put "$PLUGINS" "required $PREFIX/libexec/qpguard/spank.so"
  local hook stack
  for hook in "TaskProlog=$HOOKS/slurm/task-prolog" "PlugStackConfig=$PLUGINS"; do
    start_slurm 1 48 "$hook"
    for stack in '' 'stack = "psm2"'; do
      site_file "$stack"
      succeeds job srun -n2 -c12 ./task
      stdout_count 24 granted
    done
    stop_slurm
  done
}
