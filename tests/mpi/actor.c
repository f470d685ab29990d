/* Usage: actor sum|abort|fatal|deadlock. The last three are ways for a job to end badly. */
#include "expect.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    start(MPI_THREAD_SINGLE);
    const char *part = argc > 1 ? argv[1] : "";
    int total = rank + 1;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, WORLD);
    if (strcmp(part, "sum") == 0) {
        printf("%d of %d: %d\n", rank, size, total);
        return MPI_Finalize();
    }
    if (strcmp(part, "deadlock") == 0)
        MPI_Recv(&total, 1, MPI_INT, (rank + 1) % size, 5, WORLD, MPI_STATUS_IGNORE);
    else if (rank == 1 && strcmp(part, "abort") == 0)
        MPI_Abort(WORLD, 42);
    else if (rank == 1)
        MPI_Bcast(&total, 1, MPI_INT, 99, WORLD);
    else
        sleep(50); /* Outside MPI, as if it computed. */
    puts("went on");
    return 0;
}
