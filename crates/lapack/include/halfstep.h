/* libhalfstep_lapack.so: dense solves to fp64 accuracy from 16-bit factors.
 *
 * All arrays are column-major. Every function may be called from several threads at once. Each uses one thread for
 * each core, unless HALFSTEP_NUM_THREADS or OMP_NUM_THREADS gives a number. */
#ifndef HALFSTEP_H
#define HALFSTEP_H

#include <stdint.h>

#ifdef __cplusplus
#include <complex>
typedef std::complex<double> halfstep_complex;
extern "C" {
#else
typedef double _Complex halfstep_complex;
#endif

/* Calls for new code. They verify x, and refuse a matrix that is singular to working precision. */

enum { HALFSTEP_OK = 0, HALFSTEP_FAILED = 1, HALFSTEP_BAD_INPUT = 2, HALFSTEP_UNTRUSTWORTHY = 3 };
enum { HALFSTEP_AUTO = 0, HALFSTEP_I16, HALFSTEP_BF16, HALFSTEP_F16, HALFSTEP_F32, HALFSTEP_F64 };
enum { HALFSTEP_GENERAL = 1, HALFSTEP_POSITIVE_DEFINITE };

/* All zeros are the defaults. */
typedef struct {
    int precision;   /* Of the first factors: HALFSTEP_AUTO, or HALFSTEP_I16 to HALFSTEP_F64. */
    int assume;      /* HALFSTEP_AUTO, HALFSTEP_GENERAL or HALFSTEP_POSITIVE_DEFINITE. */
    int no_fallback; /* Fail instead of moving on to wider factors. */
    int threads;
} halfstep_options;

typedef struct {
    double backward_error;
    double rcond;
    int precision; /* Of the factors that gave x. */
    int is_cholesky;
    int iterations;
    int has_warning; /* Few digits of x can be trusted. halfstep_message tells how many. */
} halfstep_report;

/* Solves A X = B for n by nrhs B, and returns HALFSTEP_OK or the kind of failure.
 *
 * The whole of A is read, whatever is assumed, and it is copied if lda > n. X may be B. X and the report are written
 * only on success, and only if n > 0. Options and report may be NULL. */
int halfstep_dsolve(int64_t n, int64_t nrhs, const double *a, int64_t lda, const double *b, int64_t ldb, double *x,
                    int64_t ldx, const halfstep_options *options, halfstep_report *report);
int halfstep_zsolve(int64_t n, int64_t nrhs, const halfstep_complex *a, int64_t lda, const halfstep_complex *b,
                    int64_t ldb, halfstep_complex *x, int64_t ldx, const halfstep_options *options,
                    halfstep_report *report);

/* The error or the warning of this thread's last such call, or "". It lasts until the next. */
const char *halfstep_message(void);

/* LAPACK's mixed-precision drivers, with 32-bit integers. Define HALFSTEP_NO_LAPACK if another header declares them.
 *
 * ITER >= 0: narrow factors gave a verified X after so many steps. A is unchanged, and IPIV is of those factors.
 * ITER < 0:  A and IPIV hold fp64 factors as ?getrf or ?potrf leaves them. The reason is -2 for a NaN or an infinity,
 *            -3 if narrow factors broke down, -31 if they did not converge, and -1 otherwise.
 * INFO > 0:  that pivot is zero, or that leading minor is not positive definite. X is not written.
 * INFO < 0:  that argument is illegal; or -1010, no memory; or -1020, another failure. A line goes to standard error,
 *            and nothing but ITER and INFO is written.
 *
 * The work arrays are not used. */
#ifndef HALFSTEP_NO_LAPACK
void dsgesv_(const int *n, const int *nrhs, double *a, const int *lda, int *ipiv, const double *b, const int *ldb,
             double *x, const int *ldx, double *work, float *swork, int *iter, int *info);
void zcgesv_(const int *n, const int *nrhs, halfstep_complex *a, const int *lda, int *ipiv, const halfstep_complex *b,
             const int *ldb, halfstep_complex *x, const int *ldx, halfstep_complex *work, void *swork, double *rwork,
             int *iter, int *info);
void dsposv_(const char *uplo, const int *n, const int *nrhs, double *a, const int *lda, const double *b,
             const int *ldb, double *x, const int *ldx, double *work, float *swork, int *iter, int *info);
void zcposv_(const char *uplo, const int *n, const int *nrhs, halfstep_complex *a, const int *lda,
             const halfstep_complex *b, const int *ldb, halfstep_complex *x, const int *ldx, halfstep_complex *work,
             void *swork, double *rwork, int *iter, int *info);
#endif

#ifdef __cplusplus
}
#endif

#endif
