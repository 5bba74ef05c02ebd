/* A program that also uses LAPACKE, and has its own error handlers. scripts/test-callers compiles it as C and as C++,
 * with the two headers in either order. */
#ifdef LAPACKE_FIRST
#include <lapacke.h>
#endif
#include "halfstep.h"
#include <lapacke.h>

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static char last_report[64];

#ifdef __cplusplus
extern "C" {
#endif
void xerbla_(const char *name, const int *position, size_t length) {
    snprintf(last_report, sizeof last_report, "%.*s %d", (int)length, name, *position);
}

void LAPACKE_xerbla(const char *name, int info) { snprintf(last_report, sizeof last_report, "%s %d", name, info); }
#ifdef __cplusplus
}
#endif

int main(void) {
    double a[4] = {2, 1, 1, 2}, b[2] = {4, 5}, x[2];
    int one = 1, two = 2, ipiv[2], iter, info;

    /* The reference code would crash without its work arrays. */
    assert(LAPACKE_dsgesv_work(LAPACK_ROW_MAJOR, 2, 1, a, 2, ipiv, b, 1, x, 1, NULL, NULL, &iter) == 0);
    assert(x[0] == 1 && x[1] == 2);

    LAPACK_dsposv("L", &two, &one, a, &one, b, &two, x, &two, NULL, NULL, &iter, &info);
    assert(info == -5 && !strcmp(last_report, "DSPOSV 5"));
    assert(LAPACKE_dsposv(LAPACK_COL_MAJOR, 'L', 2, 1, a, 1, b, 2, x, 2, &iter) == -6);
    assert(!strcmp(last_report, "LAPACKE_dsposv -6"));

    b[0] = NAN;
    assert(LAPACKE_dsgesv(LAPACK_COL_MAJOR, 2, 1, a, 2, ipiv, b, 2, x, 2, &iter) == -7);
    LAPACKE_set_nancheck(0);
    assert(LAPACKE_dsgesv(LAPACK_COL_MAJOR, 2, 1, a, 2, ipiv, b, 2, x, 2, &iter) == 0 && isnan(x[0]));
    puts("the caller with LAPACKE passed");
}
