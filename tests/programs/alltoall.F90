! Every rank sends to every rank and checks what it gets, through mpif.h, or with -DF08 through mpi_f08.
program alltoall
#ifdef F08
  use mpi_f08
  implicit none
  type(MPI_Request), allocatable :: requests(:)
#else
  implicit none
  include 'mpif.h'
  integer, allocatable :: requests(:)
#endif
  integer :: rank, ranks, peer, error
  integer, allocatable, asynchronous :: received(:)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  allocate(received(0:ranks - 1), requests(0:2 * ranks - 1))
  do peer = 0, ranks - 1
    call MPI_Irecv(received(peer), 1, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, requests(peer), error)
  end do
  do peer = 0, ranks - 1
    call MPI_Isend(rank, 1, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, requests(ranks + peer), error)
  end do
  call MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE, error)
  if (any(received /= [(peer, peer = 0, ranks - 1)])) error stop 'alltoall WRONG'
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (rank == 0) print '(a)', 'alltoall ok'
  call MPI_Finalize(error)
end program
