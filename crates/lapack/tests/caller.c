/* Holds the drivers to LAPACK's contract, and tries the plain calls. scripts/test-callers runs it. */
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "halfstep.h"

#define CHECK(condition) \
    if (!(condition)) printf("line %d fails: %s\n", __LINE__, #condition), exit(1)

enum { N = 150, LD = N + 3, COUNT = 2 };
static const int n = N, ld = LD, count = COUNT;

/* What the driver gets, and what it means. Indices are [column][row]. */
static double complex a[N][LD], before[N][LD], whole[N][N], b[COUNT][LD], x[COUNT][LD];
static int ipiv[N], iter, info;

static double noise(void) { return rand() / (double)RAND_MAX - 0.5; }

/* Without `uplo` the matrix is general. Its last row and column repeat the sixth, but for `gap` on the diagonal. */
static void fill(int is_complex, char uplo, double gap) {
    for (int j = 0; j < N; j++)
        for (int i = 0; i < N; i++)
            whole[j][i] = !uplo || i > j ? noise() + is_complex * I * noise() : i < j ? conj(whole[i][j]) : 20;
    for (int j = 0; j < N; j++) whole[j][N - 1] = whole[j][5];
    for (int i = 0; i < N; i++) whole[N - 1][i] = whole[5][i] + gap * (i == N - 1);
    for (int j = 0; j < N; j++)
        for (int i = 0; i < LD; i++) {
            int is_stored = i < N && !(uplo == 'L' && i < j) && !(uplo == 'u' && i > j);
            a[j][i] = is_stored ? whole[j][i] + (uplo && i == j) * is_complex * 7 * I : 1e300;
        }
    for (int k = 0; k < COUNT; k++)
        for (int i = 0; i < LD; i++) b[k][i] = noise() + is_complex * I * noise(), x[k][i] = 77;
    memcpy(before, a, sizeof a);
}

static void call(int is_complex, char uplo) {
    static double real_a[N][LD], real_b[COUNT][LD], real_x[COUNT][LD];
    if (is_complex && uplo) zcposv_(&uplo, &n, &count, *a, &ld, *b, &ld, *x, &ld, 0, 0, 0, &iter, &info);
    if (is_complex && !uplo) zcgesv_(&n, &count, *a, &ld, ipiv, *b, &ld, *x, &ld, 0, 0, 0, &iter, &info);
    if (is_complex) return;
    for (int i = 0; i < LD; i++) {
        for (int j = 0; j < N; j++) real_a[j][i] = creal(a[j][i]);
        for (int k = 0; k < COUNT; k++) real_b[k][i] = creal(b[k][i]), real_x[k][i] = creal(x[k][i]);
    }
    if (uplo) dsposv_(&uplo, &n, &count, *real_a, &ld, *real_b, &ld, *real_x, &ld, 0, 0, &iter, &info);
    else dsgesv_(&n, &count, *real_a, &ld, ipiv, *real_b, &ld, *real_x, &ld, 0, 0, &iter, &info);
    for (int i = 0; i < LD; i++) {
        for (int j = 0; j < N; j++) a[j][i] = real_a[j][i];
        for (int k = 0; k < COUNT; k++) x[k][i] = real_x[k][i];
    }
}

static void check_solution(void) {
    for (int k = 0; k < COUNT; k++) {
        double largest = 0;
        for (int i = 0; i < N; i++) largest = fmax(largest, cabs(x[k][i]));
        for (int i = 0; i < N; i++) {
            double complex residual = b[k][i];
            for (int j = 0; j < N; j++) residual -= whole[j][i] * x[k][j];
            CHECK(cabs(residual) < 1e-12 * largest);
        }
        CHECK(x[k][N] == 77);
    }
}

/* The product of the factors in `a` is the matrix, and nothing else in `a` has changed. */
static void check_factors(char uplo) {
    for (int j = 0; j < N; j++) {
        double complex column[N];
        memcpy(column, whole[j], sizeof column);
        for (int i = 0; i < N && !uplo; i++) {
            double complex moved = column[i];
            column[i] = column[ipiv[i] - 1], column[ipiv[i] - 1] = moved;
        }
        for (int i = 0; i < N; i++) {
            for (int k = 0; k <= i && k <= j; k++)
                column[i] -= uplo == 'L' ? a[k][i] * conj(a[k][j])
                           : uplo        ? conj(a[i][k]) * a[j][k]
                                         : (k == i ? 1 : a[k][i]) * a[j][k];
            CHECK(cabs(column[i]) < 1e-12);
        }
        for (int i = 0; i < LD; i++) CHECK((before[j][i] == 1e300) == (a[j][i] == 1e300));
    }
}

static void check_driver(int is_complex, char uplo) {
    fill(is_complex, uplo, 1), call(is_complex, uplo);
    CHECK(info == 0 && iter >= 0 && iter <= 30 && !memcmp(a, before, sizeof a));
    check_solution();
    for (int i = 0; i < N && !uplo; i++) CHECK(ipiv[i] > i && ipiv[i] <= N);

    fill(is_complex, uplo, 1e-12), call(is_complex, uplo);
    CHECK(info == 0 && iter < 0);
    check_solution(), check_factors(uplo);

    fill(is_complex, uplo, -1);
    for (int i = 0; i < N && !uplo; i++) a[70][i] = whole[70][i] = 0;
    call(is_complex, uplo);
    CHECK(info == (uplo ? N : 71) && iter < 0 && x[0][0] == 77);
    if (!uplo) check_factors(uplo);
}

static void check_arguments(void) {
    int zero = 0, one = 1, two = 2, negative = -1;
    double m[4] = {1, 0, 0, 1}, v[2] = {1, 2}, y[2];
    dsgesv_(&zero, &one, 0, &one, 0, 0, &one, 0, &one, 0, 0, &iter, &info);
    CHECK(info == 0 && iter == 0);
    dsgesv_(&two, &zero, m, &two, ipiv, 0, &two, 0, &two, 0, 0, &iter, &info);
    CHECK(info == 0);
    dsgesv_(&negative, &one, m, &two, ipiv, v, &two, y, &two, 0, 0, &iter, &info);
    CHECK(info == -1);
    dsgesv_(&two, &one, m, &one, ipiv, v, &two, y, &two, 0, 0, &iter, &info);
    CHECK(info == -4);
    dsposv_("X", &two, &one, m, &two, v, &two, y, &two, 0, 0, &iter, &info);
    CHECK(info == -1);
    dsposv_("L", &two, &one, m, &two, v, &two, y, &one, 0, 0, &iter, &info);
    CHECK(info == -9);
    m[1] = NAN;
    dsgesv_(&two, &one, m, &two, ipiv, v, &two, y, &two, 0, 0, &iter, &info);
    CHECK(iter == -2 && isnan(y[0]));
}

static void check_plain_calls(void) {
    halfstep_options options = {.precision = HALFSTEP_I16, .no_fallback = 1};
    halfstep_report report;
    fill(1, 0, 1);
    CHECK(halfstep_zsolve(N, COUNT, *a, LD, *b, LD, *x, LD, &options, &report) == HALFSTEP_OK);
    CHECK(report.precision == HALFSTEP_I16 && !report.is_cholesky && !*halfstep_message());
    check_solution();

    double m[4] = {2, 1, 1, 2}, v[2] = {4, 5};
    CHECK(halfstep_dsolve(2, 1, m, 2, v, 2, v, 2, NULL, &report) == HALFSTEP_OK);
    CHECK(report.is_cholesky && fabs(v[0] - 1) + fabs(v[1] - 2) < 1e-14);
    m[3] = 0.5, v[0] = 9;
    CHECK(halfstep_dsolve(2, 1, m, 2, v, 2, v, 2, NULL, NULL) == HALFSTEP_UNTRUSTWORTHY);
    CHECK(strstr(halfstep_message(), "singular") && v[0] == 9);
    CHECK(halfstep_dsolve(2, 1, NULL, 2, v, 2, v, 2, NULL, NULL) == HALFSTEP_BAD_INPUT);
}

int main(void) {
    for (int is_complex = 0; is_complex < 2; is_complex++)
        for (int kind = 0; kind < 3; kind++) check_driver(is_complex, "\0Lu"[kind]);
    check_arguments();
    check_plain_calls();
    puts("the C caller passed");
}
