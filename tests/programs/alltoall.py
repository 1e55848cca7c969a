"""The job of alltoall.c, for mpi4py."""

from mpi4py import MPI

world = MPI.COMM_WORLD
received = world.alltoall([(world.rank, peer) for peer in range(world.size)])
wrong = world.allreduce(received != [(peer, world.rank) for peer in range(world.size)])
if world.rank == 0:
    print(f"alltoall {'WRONG' if wrong else 'ok'} ranks={world.size}", flush=True)
world.barrier()
