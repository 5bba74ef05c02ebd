/* Prints the seconds that ScaLAPACK takes for a random system: pdgesv N BLOCK P Q */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

void Cblacs_get(int, int, int *), Cblacs_gridinit(int *, const char *, int, int);
void Cblacs_gridinfo(int, int *, int *, int *, int *);
int numroc_(int *, int *, int *, int *, int *);
void pdgesv_(int *, int *, double *, int *, int *, int *, int *, double *, int *, int *, int *, int *);

static double *random_values(size_t count) {
    double *values = malloc(count * sizeof *values);
    if (!values) MPI_Abort(MPI_COMM_WORLD, 1);
    while (count--) values[count] = drand48() - 0.5;
    return values;
}

int main(int count, char **arguments) {
    if (count != 5) return 2;
    int n = atoi(arguments[1]), block = atoi(arguments[2]), p = atoi(arguments[3]), q = atoi(arguments[4]);
    int grid, row, column, info, zero = 0, one = 1;
    MPI_Init(NULL, NULL);
    Cblacs_get(0, 0, &grid);
    Cblacs_gridinit(&grid, "R", p, q);
    Cblacs_gridinfo(grid, &p, &q, &row, &column);
    srand48(row * q + column);
    int rows = numroc_(&n, &block, &row, &zero, &p), columns = numroc_(&n, &block, &column, &zero, &q);
    int of_a[] = {1, grid, n, n, block, block, 0, 0, rows}, of_b[] = {1, grid, n, 1, block, block, 0, 0, rows};
    int *pivots = calloc(rows + block, sizeof *pivots);
    double *a = random_values((size_t)rows * columns), *b = random_values(rows);

    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    pdgesv_(&n, &one, a, &one, &one, of_a, pivots, b, &one, &one, of_b, &info);
    MPI_Barrier(MPI_COMM_WORLD);
    if (row + column == 0) printf("%f\n", MPI_Wtime() - start);
    MPI_Finalize();
    return info != 0;
}
