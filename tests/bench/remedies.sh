# shellcheck shell=bash
# In the guest: what each remedy costs between two ranks. The guest is emulated, so only ratios mean anything.

# row STACK LAUNCHER OPTION
row() {
  succeeds "$2" n1:1,n2:1 qpguard "$3" "pingpong.$2"
  echo "$1 $3: $(sed -n 's/.*Using \(.*\) in place of.*/\1; /p' "$STDERR")$(<"$STDOUT")"
}

measure() {
  local option
  for option in --mode=off --max-qps=2; do row UCX mpich $option; done
  use_openib_on_soft_roce
  for option in --mode=off --max-qps=6 --max-qps=4 --max-memory=16M --max-memory=5M; do row openib openmpi $option; done
}
