"""The job of alltoall.c, for mpi4py."""

import subprocess

from mpi4py import MPI

world = MPI.COMM_WORLD
received = world.alltoall([(world.rank, peer) for peer in range(world.size)])
wrong = world.allreduce(received != [(peer, world.rank) for peer in range(world.size)])
if world.rank == 0:
    listing = subprocess.run(["rdma", "resource", "show", "qp"], capture_output=True, text=True, check=True).stdout
    verdict = "WRONG" if wrong else "ok"
    print(f"alltoall {verdict} ranks={world.size} rc={listing.count('type RC')} ud={listing.count('type UD')}", flush=True)
world.barrier()
