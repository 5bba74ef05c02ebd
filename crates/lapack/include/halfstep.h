/* The library halfstep_lapack: dense solves to fp64 accuracy from 16-bit factors.
 *
 * Arrays are column-major, unless a LAPACKE call says otherwise. Every function may be called from several threads at
 * once. Each uses one thread for each core, unless HALFSTEP_NUM_THREADS or OMP_NUM_THREADS gives a number. */
#ifndef HALFSTEP_H
#define HALFSTEP_H

#include <stdint.h>

#ifdef __cplusplus
#include <complex>
typedef std::complex<double> halfstep_complex;
typedef std::complex<float> halfstep_complex_float;
extern "C" {
#elif defined(_MSC_VER)
/* Microsoft's C has no _Complex. These structures have its layout, and are only passed by pointer. */
#include <complex.h>
typedef _Dcomplex halfstep_complex;
typedef _Fcomplex halfstep_complex_float;
#else
typedef double _Complex halfstep_complex;
typedef float _Complex halfstep_complex_float;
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

/* All zeros are the defaults. */
typedef struct {
    double ridge; /* This times the square of the norm of x is added to what is minimised. */
    double rcond; /* Singular values up to this share of the largest count as zero. */
} halfstep_fit_options;

typedef struct {
    halfstep_report solve;
    double residual_norm; /* The Frobenius norm of B - A X. */
    int64_t rank;
} halfstep_fit_report;

/* Finds the n by nrhs X that minimises the norm of B - A X for an m by n A, and the shortest if there are many. The
 * arrays are treated as above. The last three arguments may be NULL. */
int halfstep_dlstsq(int64_t m, int64_t n, int64_t nrhs, const double *a, int64_t lda, const double *b, int64_t ldb,
                    double *x, int64_t ldx, const halfstep_fit_options *fit, const halfstep_options *options,
                    halfstep_fit_report *report);
int halfstep_zlstsq(int64_t m, int64_t n, int64_t nrhs, const halfstep_complex *a, int64_t lda,
                    const halfstep_complex *b, int64_t ldb, halfstep_complex *x, int64_t ldx,
                    const halfstep_fit_options *fit, const halfstep_options *options, halfstep_fit_report *report);

/* The determinant of A is sign * exp(log_abs). An exactly singular A gives 0 and minus infinity. */
int halfstep_dslogdet(int64_t n, const double *a, int64_t lda, double *sign, double *log_abs,
                      const halfstep_options *options);
int halfstep_zslogdet(int64_t n, const halfstep_complex *a, int64_t lda, halfstep_complex *sign, double *log_abs,
                      const halfstep_options *options);

/* Writes the inverse of A to X, which may be A. */
int halfstep_dinv(int64_t n, const double *a, int64_t lda, double *x, int64_t ldx, const halfstep_options *options);
int halfstep_zinv(int64_t n, const halfstep_complex *a, int64_t lda, halfstep_complex *x, int64_t ldx,
                  const halfstep_options *options);

/* The error or the warning of this thread's last such call, or "". It lasts until the next. */
const char *halfstep_message(void);

/* LAPACK's mixed-precision drivers, with 32-bit integers.
 *
 * ITER >= 0: narrow factors gave a verified X after so many steps. A is unchanged, and IPIV is of those factors.
 * ITER < 0:  A and IPIV hold fp64 factors as ?getrf or ?potrf leaves them. The reason is -2 for a NaN or an infinity,
 *            -3 if the factors broke down, -31 if narrow ones did not converge, and -1 otherwise.
 * INFO > 0:  that pivot is zero, or that leading minor is not positive definite. X is not written.
 * INFO < 0:  that argument is illegal, and XERBLA is called if the program has one; or -1010, no memory; or -1020,
 *            another failure. Without XERBLA, a line goes to standard error. Only ITER and INFO are written.
 *
 * The work arrays are not used.
 *
 * lapack.h and lapacke.h may be included before this header, and on Linux also after it. Define HALFSTEP_NO_LAPACK if
 * any other header declares these routines. */
#ifndef HALFSTEP_NO_LAPACK

/* Those two headers give the routines slightly other types, such as a length for UPLO. So the declarations below have
 * names of their own, bound to the library's symbols. A routine's name stands for its declaration here until the other
 * header defines its include guard, as nothing, and for that header's declaration from then on. */
#if defined(__GNUC__) && defined(__ELF__)
#define HALFSTEP_SYMBOL(name) __asm__(#name)
#define HALFSTEP_JOIN(name, guard) name##guard
#define HALFSTEP_UNTIL(guard, name) HALFSTEP_JOIN(name, guard)
#define dsgesv_ HALFSTEP_UNTIL(LAPACK_H, dsgesv_)
#define zcgesv_ HALFSTEP_UNTIL(LAPACK_H, zcgesv_)
#define dsposv_ HALFSTEP_UNTIL(LAPACK_H, dsposv_)
#define zcposv_ HALFSTEP_UNTIL(LAPACK_H, zcposv_)
#define LAPACKE_dsgesv HALFSTEP_UNTIL(_LAPACKE_H_, LAPACKE_dsgesv)
#define LAPACKE_zcgesv HALFSTEP_UNTIL(_LAPACKE_H_, LAPACKE_zcgesv)
#define LAPACKE_dsposv HALFSTEP_UNTIL(_LAPACKE_H_, LAPACKE_dsposv)
#define LAPACKE_zcposv HALFSTEP_UNTIL(_LAPACKE_H_, LAPACKE_zcposv)
#define LAPACKE_dsgesv_work HALFSTEP_UNTIL(_LAPACKE_H_, LAPACKE_dsgesv_work)
#define LAPACKE_zcgesv_work HALFSTEP_UNTIL(_LAPACKE_H_, LAPACKE_zcgesv_work)
#define LAPACKE_dsposv_work HALFSTEP_UNTIL(_LAPACKE_H_, LAPACKE_dsposv_work)
#define LAPACKE_zcposv_work HALFSTEP_UNTIL(_LAPACKE_H_, LAPACKE_zcposv_work)
#else
#define HALFSTEP_SYMBOL(name)
#endif

#ifndef LAPACK_H
void dsgesv_(const int *n, const int *nrhs, double *a, const int *lda, int *ipiv, const double *b, const int *ldb,
             double *x, const int *ldx, double *work, float *swork, int *iter, int *info) HALFSTEP_SYMBOL(dsgesv_);
void zcgesv_(const int *n, const int *nrhs, halfstep_complex *a, const int *lda, int *ipiv, const halfstep_complex *b,
             const int *ldb, halfstep_complex *x, const int *ldx, halfstep_complex *work, void *swork, double *rwork,
             int *iter, int *info) HALFSTEP_SYMBOL(zcgesv_);
void dsposv_(const char *uplo, const int *n, const int *nrhs, double *a, const int *lda, const double *b,
             const int *ldb, double *x, const int *ldx, double *work, float *swork, int *iter, int *info)
    HALFSTEP_SYMBOL(dsposv_);
void zcposv_(const char *uplo, const int *n, const int *nrhs, halfstep_complex *a, const int *lda,
             const halfstep_complex *b, const int *ldb, halfstep_complex *x, const int *ldx, halfstep_complex *work,
             void *swork, double *rwork, int *iter, int *info) HALFSTEP_SYMBOL(zcposv_);
#endif

/* The same drivers as LAPACKE has them. They return INFO, in which the layout counts as the first argument, and tell
 * LAPACKE_xerbla of an illegal one. The forms without _work return minus the position of an A or a B that holds a NaN,
 * unless LAPACKE_set_nancheck or LAPACKE_NANCHECK=0 has turned that off. */
#ifndef _LAPACKE_H_
#ifndef LAPACK_ROW_MAJOR
#define LAPACK_ROW_MAJOR 101
#define LAPACK_COL_MAJOR 102
#endif
int LAPACKE_dsgesv(int layout, int n, int nrhs, double *a, int lda, int *ipiv, double *b, int ldb, double *x, int ldx,
                   int *iter) HALFSTEP_SYMBOL(LAPACKE_dsgesv);
int LAPACKE_zcgesv(int layout, int n, int nrhs, halfstep_complex *a, int lda, int *ipiv, halfstep_complex *b, int ldb,
                   halfstep_complex *x, int ldx, int *iter) HALFSTEP_SYMBOL(LAPACKE_zcgesv);
int LAPACKE_dsposv(int layout, char uplo, int n, int nrhs, double *a, int lda, double *b, int ldb, double *x, int ldx,
                   int *iter) HALFSTEP_SYMBOL(LAPACKE_dsposv);
int LAPACKE_zcposv(int layout, char uplo, int n, int nrhs, halfstep_complex *a, int lda, halfstep_complex *b, int ldb,
                   halfstep_complex *x, int ldx, int *iter) HALFSTEP_SYMBOL(LAPACKE_zcposv);
int LAPACKE_dsgesv_work(int layout, int n, int nrhs, double *a, int lda, int *ipiv, double *b, int ldb, double *x,
                        int ldx, double *work, float *swork, int *iter) HALFSTEP_SYMBOL(LAPACKE_dsgesv_work);
int LAPACKE_zcgesv_work(int layout, int n, int nrhs, halfstep_complex *a, int lda, int *ipiv, halfstep_complex *b,
                        int ldb, halfstep_complex *x, int ldx, halfstep_complex *work, halfstep_complex_float *swork,
                        double *rwork, int *iter) HALFSTEP_SYMBOL(LAPACKE_zcgesv_work);
int LAPACKE_dsposv_work(int layout, char uplo, int n, int nrhs, double *a, int lda, double *b, int ldb, double *x,
                        int ldx, double *work, float *swork, int *iter) HALFSTEP_SYMBOL(LAPACKE_dsposv_work);
int LAPACKE_zcposv_work(int layout, char uplo, int n, int nrhs, halfstep_complex *a, int lda, halfstep_complex *b,
                        int ldb, halfstep_complex *x, int ldx, halfstep_complex *work, halfstep_complex_float *swork,
                        double *rwork, int *iter) HALFSTEP_SYMBOL(LAPACKE_zcposv_work);
#endif

#endif

#ifdef __cplusplus
}
#endif

#endif
