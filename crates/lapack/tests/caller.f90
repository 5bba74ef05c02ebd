! Calls each driver as a program written for LAPACK does. scripts/test-callers runs it.
program caller
  implicit none
  integer, parameter :: n = 1500, ld = n + 1, dp = kind(1d0)
  real(dp), allocatable :: a(:, :), other(:, :), b(:), x(:), work(:)
  complex(dp), allocatable :: za(:, :), zb(:), zx(:), zwork(:)
  real, allocatable :: swork(:)
  complex, allocatable :: cwork(:)
  integer :: ipiv(n), iter, info, i

  allocate (a(ld, n), other(n, n), x(n), work(n), zx(n), zwork(n), swork(n*(n + 1)), cwork(n*(n + 1)))
  call random_number(a)
  call random_number(other)
  a(:n, :) = a(:n, :) + transpose(a(:n, :))
  do i = 1, n
    a(i, i) = 100
  end do
  za = a
  za(:n, :) = cmplx(a(:n, :), other - transpose(other), dp)
  b = sum(a(:n, :), 2)
  zb = sum(za(:n, :), 2)

  call dsgesv(n, 1, a, ld, ipiv, b, n, x, n, work, swork, iter, info)
  call check('dsgesv', abs(x - 1))
  x = 0
  call dsposv('Upper', n, 1, a, ld, b, n, x, n, work, swork, iter, info)
  call check('dsposv', abs(x - 1))
  call zcgesv(n, 1, za, ld, ipiv, zb, n, zx, n, zwork, cwork, work, iter, info)
  call check('zcgesv', abs(zx - 1))
  zx = 0
  call zcposv('Lower', n, 1, za, ld, zb, n, zx, n, zwork, cwork, work, iter, info)
  call check('zcposv', abs(zx - 1))
  print '(a)', 'the Fortran caller passed'

contains

  subroutine check(name, errors)
    character(*), intent(in) :: name
    real(dp), intent(in) :: errors(:)
    if (info /= 0 .or. iter < 0 .or. .not. all(errors < 1d-11)) then
      print *, name, ' failed:', info, iter, maxval(errors)
      error stop
    end if
  end subroutine

end program
