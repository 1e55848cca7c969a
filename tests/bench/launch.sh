# shellcheck shell=bash
# In the sandbox: what a launch costs, on a node with an Omni-Path adapter that the mock verbs library answers for.

be_a_rank() {
  install_on_disk
  psm_node hfi1 48 16
  unset LD_PRELOAD
  export PATH=$PREFIX/bin:/usr/bin:/bin MOCK_DEVICE=hfi1_0 MOCK_PART=hfi1 OMPI_MCA_pml=^monitoring OMPI_MCA_btl=self,vader
  export OMPI_COMM_WORLD_SIZE=896 OMPI_MCA_orte_num_nodes=32 OMPI_COMM_WORLD_LOCAL_SIZE=28 PMIX_NAMESPACE=bench
  export OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_RANK=5
}

# write_baseline SHELL
write_baseline() {
  put "./$1-script" "#!/bin/$1" "export PSM_SHAREDCONTEXTS_MAX=\$(((OMPI_COMM_WORLD_LOCAL_SIZE + 2) / 3))" 'exec "$@"'
  chmod +x "$1-script"
}

# row TITLE ROUNDS COPIES PROGRAM
row() {
  "$LAB/race" "$2" "$3" qpguard "$4" ::: ./bash-script "$4" ::: ./dash-script "$4" ::: "$4" 2>&1 |
    awk -v title="$1" '{ printf "%-34s %7.2f ms: %.2f of bash (%.2f ms), %.2f of dash (%.2f ms); unwrapped %.2f ms\n",
      title, $1 / 1e3, $1 / $2, $2 / 1e3, $1 / $3, $3 / 1e3, $4 / 1e3 }'
}

count_cold_work() {
  rm -rf /dev/shm/qpguard-*
  for _ in {1..256}; do QPGUARD_LOG=debug qpguard "$LAB/settings.openmpi" & done 2>log
  wait
  echo "256 ranks at once, cold: $(grep -c querying log) adapter query, $(grep -c detecting log) stack detection"
}

list_opens() {
  put .openmpi/mca-params.conf 'btl = ^tcp'
  site_file 'max-qps = 262144'
  qpguard "$LAB/settings.openmpi"
  strace -o trace qpguard "$LAB/settings.openmpi"
  # The wrapper's own calls lie between its start, where it opens /dev/null, and its exec.
  sed -n '/"\/dev\/null"/,/^execve/p' trace | grep -E '^(open|mkdir|rename|link|symlink)' >opens
  echo "A later rank's opens outside /dev, /proc, /sys and /run: $(grep -v -E '"/(dev|proc|sys|run)/' opens || echo none)"
}

# A job that needs no rendezvous. The program loads a real MPICH, but starts a stand-in for it.
time_helper() {
  local program=(env LD_PRELOAD="$SHIM:$LAB/empty-start.so" "$LAB/starts-mpi.mpich")
  "$LAB/race" 301 1 "${program[@]}" ::: env LD_PRELOAD="$LAB/empty-start.so" "$LAB/starts-mpi.mpich" 2>&1 |
    awk '{ printf "The decision when MPI starts, with the loading of the shim: %.2f ms more than %.2f ms\n", ($1 - $2) / 1e3, $2 / 1e3 }'
}

time_preload() {
  cc -shared -fPIC -xc /dev/null -o "$PREFIX/lib/empty.so"
  "$LAB/race" 3001 1 "LD_PRELOAD=$SHIM" "$1" ::: "LD_PRELOAD=$PREFIX/lib/empty.so" "$1" ::: "$1" 2>&1 |
    awk -v name="${1##*/}" '{ printf "Starting %s with the shim preloaded: %.2f ms, %.2f of an empty library (%.2f ms); with neither %.2f ms\n",
      name, $1 / 1e3, $1 / $2, $2 / 1e3, $3 / 1e3 }'
}

measure() {
  be_a_rank
  time_preload /bin/true
  time_preload "$LAB/settings.openmpi"
  write_baseline bash
  write_baseline dash
  # Once the query is cached, the loader need not search for the mock.
  LD_LIBRARY_PATH=$LAB/mock-verbs qpguard --stack psm2 /bin/true
  row "One rank, not linked to MPI" 1001 1 /bin/true
  row "One rank, linked to Open MPI" 601 1 "$LAB/settings.openmpi"
  row "One rank, linked to MPICH" 301 1 "$LAB/settings.mpich"
  time_helper
  export LD_LIBRARY_PATH=$LAB/mock-verbs
  BEFORE_ROUND='rm -rf /dev/shm/qpguard-*' row "256 ranks at once, cold" 15 256 "$LAB/settings.openmpi"
  count_cold_work
  list_opens
}
