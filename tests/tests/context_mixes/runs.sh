# shellcheck shell=bash
# The runs from which main.rs works out how well contexts are shared.

# caps CHIP CORES CONTEXTS VARIABLE: for each size of job and each number of free contexts, the wrapper's cap.
caps() {
  psm_node "$1" "$2" "$3"
  unset LD_PRELOAD
  local ranks free free_file=(/sys/class/infiniband/*/nfreectxts)
  for ((ranks = 1; ranks <= $2; ranks++)); do
    for ((free = 0; free <= $3; free++)); do
      echo $free >"${free_file[0]}"
      PMIX_NAMESPACE=$ranks.$free OMPI_COMM_WORLD_SIZE=999 OMPI_COMM_WORLD_LOCAL_SIZE=$ranks \
        OMPI_COMM_WORLD_LOCAL_RANK=0 qpguard --no-preload printenv "$4"
    done
    rm /dev/shm/*/*.note
  done
}

# count_requests LABEL RANKS COMMAND...: prints the label, and how many contexts the ranks ask for, or 0 if one is refused.
count_requests() {
  PSM_ASK_ONLY=1 ranks "${@:2}" | awk -v label="$1" -v ranks="$2" '
    /^granted/ { granted++; if ($4 == "count=0" || !seen[$5]++) contexts++ }
    END { print label, granted == ranks ? contexts : 0 }'
}

# The same in the background. Runs overlap, since the library sleeps as it starts.
start_counting_requests() {
  while (($(jobs -pr | wc -l) >= 6)); do wait -n || true; done
  in_background count_requests "$@"
}

# requests CHIP CORES CONTEXTS VARIABLE RANKS:CAP...: prints `RANKS CAP CONTEXTS` for each job under such a cap.
requests() {
  psm_node "$1" "$2" "$3"
  local job ranks cap
  for job in "${@:5}"; do
    ranks=${job%:*} cap=${job#*:}
    start_counting_requests "$ranks $cap" "$ranks" hinted env "$4=$cap" "$OPEN"
  done
  wait
}

# starts_whole SIZE...: jobs of these sizes all get their contexts, one after another.
starts_whole() {
  psm_node qib 48 16
  local size
  for size; do hold "$size" ranks "$size" qpguard "$OPEN"; done
  read_held_jobs
  stdout_count 48 granted
}

# plans_and_requests CHIP STACK 'RANKS|OPTIONS|SETTINGS'...: prints `CASE VERDICT PLANNED ASKED` for each.
plans_and_requests() {
  psm_node "$1" 32 12
  local case ranks options settings
  for case in "${@:3}"; do
    IFS='|' read -r ranks options settings <<<"$case"
    read -r -a options <<<"$options"
    read -r -a settings <<<"$settings"
    run env "${settings[@]}" qpguard plan --ranks 999 --ranks-per-node "$ranks" --stack "$2" "${options[@]}" --json
    start_counting_requests "$case $(json .verdict) $(json .after.contexts_per_node)" "$ranks" \
      hinted env "${settings[@]}" qpguard "${options[@]}" "$OPEN"
  done
  wait
}
