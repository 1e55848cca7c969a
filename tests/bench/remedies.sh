# shellcheck shell=bash
# Runs in the guest: what each remedy costs between two ranks. The guest is emulated, so only ratios mean anything.
for option in --mode=off --max-qps=6 --max-qps=4 --max-memory=16M --max-memory=5M; do
  echo "openib $option: $(openmpi_openib n1:1,n2:1 qpguard $option pingpong.openmpi | sed 's/.*Using \(.*\) in place of.*/\1;/' | xargs)"
done
for option in --mode=off --max-qps=2; do
  echo "UCX $option: $(mpich_ucx n1:1,n2:1 qpguard $option pingpong.mpich | sed 's/.*Using \(.*\) in place of.*/\1;/' | xargs -d'\n')"
done
