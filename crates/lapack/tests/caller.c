/* Holds the drivers to LAPACK's contract, and tries the plain calls. It links no LAPACK, and so has no XERBLA.
 * scripts/test-callers runs it. */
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

/* The ways to reach a driver. */
static enum { FORTRAN, BY_COLUMNS, BY_ROWS, BY_ROWS_WITH_WORK, INTERFACES } interface;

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

static void call_real(char uplo, int layout, double *a, double *b, double *x) {
    if (interface == FORTRAN && uplo) dsposv_(&uplo, &n, &count, a, &ld, b, &ld, x, &ld, 0, 0, &iter, &info);
    else if (interface == FORTRAN) dsgesv_(&n, &count, a, &ld, ipiv, b, &ld, x, &ld, 0, 0, &iter, &info);
    else if (interface == BY_ROWS_WITH_WORK && uplo)
        info = LAPACKE_dsposv_work(layout, uplo, N, COUNT, a, LD, b, LD, x, LD, 0, 0, &iter);
    else if (interface == BY_ROWS_WITH_WORK)
        info = LAPACKE_dsgesv_work(layout, N, COUNT, a, LD, ipiv, b, LD, x, LD, 0, 0, &iter);
    else if (uplo) info = LAPACKE_dsposv(layout, uplo, N, COUNT, a, LD, b, LD, x, LD, &iter);
    else info = LAPACKE_dsgesv(layout, N, COUNT, a, LD, ipiv, b, LD, x, LD, &iter);
}

static void call_complex(char uplo, int layout, double complex *a, double complex *b, double complex *x) {
    if (interface == FORTRAN && uplo) zcposv_(&uplo, &n, &count, a, &ld, b, &ld, x, &ld, 0, 0, 0, &iter, &info);
    else if (interface == FORTRAN) zcgesv_(&n, &count, a, &ld, ipiv, b, &ld, x, &ld, 0, 0, 0, &iter, &info);
    else if (interface == BY_ROWS_WITH_WORK && uplo)
        info = LAPACKE_zcposv_work(layout, uplo, N, COUNT, a, LD, b, LD, x, LD, 0, 0, 0, &iter);
    else if (interface == BY_ROWS_WITH_WORK)
        info = LAPACKE_zcgesv_work(layout, N, COUNT, a, LD, ipiv, b, LD, x, LD, 0, 0, 0, &iter);
    else if (uplo) info = LAPACKE_zcposv(layout, uplo, N, COUNT, a, LD, b, LD, x, LD, &iter);
    else info = LAPACKE_zcgesv(layout, N, COUNT, a, LD, ipiv, b, LD, x, LD, &iter);
}

/* An array in the type and the layout of one call. */
typedef struct {
    double real[LD * LD];
    double complex whole[LD * LD];
} Passed;

static int place(int row, int column) { return interface >= BY_ROWS ? row * LD + column : column * LD + row; }

static void pack(double complex from[][LD], int columns, Passed *to) {
    for (int j = 0; j < columns; j++)
        for (int i = 0; i < LD; i++) {
            to->real[place(i, j)] = creal(from[j][i]);
            to->whole[place(i, j)] = from[j][i];
        }
}

static void unpack(const Passed *from, int columns, int is_complex, double complex to[][LD]) {
    for (int j = 0; j < columns; j++)
        for (int i = 0; i < LD; i++) to[j][i] = is_complex ? from->whole[place(i, j)] : from->real[place(i, j)];
}

static void call(int is_complex, char uplo) {
    static Passed passed_a, passed_b, passed_x;
    int layout = interface >= BY_ROWS ? LAPACK_ROW_MAJOR : LAPACK_COL_MAJOR;
    pack(a, N, &passed_a);
    pack(b, COUNT, &passed_b);
    pack(x, COUNT, &passed_x);
    if (is_complex) call_complex(uplo, layout, passed_a.whole, passed_b.whole, passed_x.whole);
    else call_real(uplo, layout, passed_a.real, passed_b.real, passed_x.real);
    unpack(&passed_a, N, is_complex, a);
    unpack(&passed_x, COUNT, is_complex, x);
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

    fill(is_complex, uplo, 1e-13), call(is_complex, uplo);
    CHECK(info == 0 && iter < 0);
    check_solution(), check_factors(uplo);

    fill(is_complex, uplo, -1);
    for (int i = 0; i < N && !uplo; i++) a[70][i] = whole[70][i] = 0;
    call(is_complex, uplo);
    CHECK(info == (uplo ? N : 71) && iter == -3 && x[0][0] == 77);
    if (!uplo) check_factors(uplo);
}

/* Small systems in whole numbers get their exact solution and keep A. */
static void check_small_systems(void) {
    for (int order = 1; order <= 8; order++) {
        double m[64], v[8], y[8];
        for (int i = 0; i < order; i++) {
            v[i] = 0;
            for (int j = 0; j < order; j++) {
                m[j * order + i] = i == j ? 32 : 1 + (i + 2 * j) % 3;
                v[i] += m[j * order + i] * (j + 1);
            }
        }
        dsgesv_(&order, &(int){1}, m, &order, ipiv, v, &order, y, &order, 0, 0, &iter, &info);
        CHECK(info == 0 && iter >= 0);
        for (int i = 0; i < order; i++) CHECK(y[i] == i + 1);
    }
    double singular[4] = {1, 2, 2, 4}, v[2] = {1, 2}, y[2];
    CHECK(LAPACKE_dsgesv(LAPACK_COL_MAJOR, 2, 1, singular, 2, ipiv, v, 2, y, 2, &iter) == 2 && iter == -3);
}

/* The columns of A, B and X may lie in each other's gaps. */
static void check_interleaved_arrays(void) {
    double all[12] = {2, 1, 4, 5, 0, 0, 1, 2, 3, 0, 0, 0};
    CHECK(LAPACKE_dsgesv(LAPACK_COL_MAJOR, 2, 2, all, 6, ipiv, all + 2, 6, all + 4, 6, &iter) == 0);
    CHECK(all[4] == 1 && all[5] == 2 && all[10] == 2 && all[11] == -1);
}

static void check_lapacke_arguments(void) {
    double m[4] = {2, 0, 0, 2}, v[2] = {1, 2}, y[2];
    CHECK(LAPACKE_dsgesv(0, 2, 1, m, 2, ipiv, v, 2, y, 2, &iter) == -1);
    CHECK(LAPACKE_dsgesv(LAPACK_COL_MAJOR, 2, 1, m, 2, ipiv, v, 1, y, 2, &iter) == -8);
    CHECK(LAPACKE_dsgesv(LAPACK_ROW_MAJOR, 2, 1, m, 2, ipiv, v, 1, y, 1, &iter) == 0);
    CHECK(LAPACKE_dsgesv(LAPACK_ROW_MAJOR, 2, 0, m, 2, ipiv, 0, 0, 0, 0, &iter) == 0);
    CHECK(LAPACKE_dsgesv(LAPACK_ROW_MAJOR, 2, 1, m, 1, ipiv, v, 1, y, 1, &iter) == -5);
    CHECK(LAPACKE_dsposv(LAPACK_ROW_MAJOR, 'X', 2, 1, m, 2, v, 1, y, 1, &iter) == -2);
    CHECK(LAPACKE_dsposv(LAPACK_ROW_MAJOR, 'L', 2, 1, m, 2, v, 1, y, 0, &iter) == -10);

    m[1] = NAN;
    CHECK(LAPACKE_dsgesv(LAPACK_COL_MAJOR, 2, 1, m, 2, ipiv, v, 2, y, 2, &iter) == -4);
    CHECK(LAPACKE_dsposv(LAPACK_COL_MAJOR, 'L', 2, 1, m, 2, v, 2, y, 2, &iter) == -5);
    CHECK(LAPACKE_dsposv(LAPACK_ROW_MAJOR, 'U', 2, 1, m, 2, v, 1, y, 1, &iter) == -5);
    CHECK(LAPACKE_dsposv(LAPACK_COL_MAJOR, 'U', 2, 1, m, 2, v, 2, y, 2, &iter) == 0);
    CHECK(LAPACKE_dsposv(LAPACK_ROW_MAJOR, 'L', 2, 1, m, 2, v, 1, y, 1, &iter) == 0);
    m[1] = 0;
    v[1] = NAN;
    CHECK(LAPACKE_dsgesv(LAPACK_ROW_MAJOR, 2, 1, m, 2, ipiv, v, 1, y, 1, &iter) == -7);
    CHECK(LAPACKE_dsgesv_work(LAPACK_ROW_MAJOR, 2, 1, m, 2, ipiv, v, 1, y, 1, 0, 0, &iter) == 0 && iter == -2);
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

static void check_least_squares(void) {
    /* The best line through (0, 1), (1, 2) and (2, 6) is 0.5 + 2.5 t. The columns have a gap between them. */
    double m[7] = {1, 1, 1, NAN, 0, 1, 2}, v[3] = {1, 2, 6}, y[2];
    halfstep_fit_report report;
    CHECK(halfstep_dlstsq(3, 2, 1, m, 4, v, 3, y, 2, NULL, NULL, &report) == HALFSTEP_OK);
    CHECK(fabs(y[0] - 0.5) + fabs(y[1] - 2.5) + fabs(report.residual_norm - sqrt(1.5)) < 1e-14);
    CHECK(report.rank == 2 && !report.solve.has_warning);
    CHECK(halfstep_dlstsq(3, 2, 1, m, 3, v, 3, y, 2, NULL, NULL, NULL) == HALFSTEP_BAD_INPUT);

    halfstep_complex column[2] = {I, 1}, side[2] = {3, 0}, z;
    halfstep_fit_options fit = {.ridge = 1};
    CHECK(halfstep_zlstsq(2, 1, 1, column, 2, side, 2, &z, 1, &fit, NULL, NULL) == HALFSTEP_OK);
    CHECK(cabs(z + I) < 1e-15);
}

static void check_determinants_and_inverses(void) {
    double m[4] = {1, 3, 2, 4}, sign, log_abs;
    CHECK(halfstep_dslogdet(2, m, 2, &sign, &log_abs, NULL) == HALFSTEP_OK);
    CHECK(sign == -1 && fabs(log_abs - log(2)) < 1e-15);
    CHECK(halfstep_dslogdet(2, m, 2, NULL, &log_abs, NULL) == HALFSTEP_BAD_INPUT);
    CHECK(halfstep_dinv(2, m, 2, m, 2, NULL) == HALFSTEP_OK);
    CHECK(fabs(m[0] + 2) + fabs(m[1] - 1.5) + fabs(m[2] - 1) + fabs(m[3] + 0.5) < 1e-14);

    halfstep_complex z = 2 * I, phase;
    CHECK(halfstep_zslogdet(1, &z, 1, &phase, &log_abs, NULL) == HALFSTEP_OK && phase == I);
    CHECK(halfstep_zinv(1, &z, 1, &z, 1, NULL) == HALFSTEP_OK && z == -0.5 * I);
}

int main(void) {
    for (interface = FORTRAN; interface < INTERFACES; interface++)
        for (int is_complex = 0; is_complex < 2; is_complex++)
            for (int kind = 0; kind < 3; kind++) check_driver(is_complex, "\0Lu"[kind]);
    check_small_systems();
    check_interleaved_arrays();
    check_arguments();
    check_lapacke_arguments();
    check_plain_calls();
    check_least_squares();
    check_determinants_and_inverses();
    puts("the C caller passed");
}
