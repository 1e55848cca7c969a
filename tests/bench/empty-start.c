/* Preloaded in place of the start of a real MPI, whose time would hide ours. */
int MPI_Init(void)
{
    return 0;
}
