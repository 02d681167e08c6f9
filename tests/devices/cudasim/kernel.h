// What NVRTC has built in, for the host. It includes no system header, to keep each kernel's build short.
#include "launch.h"
#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static thread_local
#define __syncthreads() blocks->barrier(__LINE__)
typedef unsigned long size_t;
typedef long long ll;
typedef unsigned long long ull;

#define MATH1(name) extern "C" double name(double); extern "C" float name##f(float);
#define MATH2(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
MATH1(fabs) MATH1(sqrt) MATH1(floor) MATH1(ceil) MATH1(trunc) MATH1(rint) MATH1(cbrt)
MATH1(exp) MATH1(exp2) MATH1(expm1) MATH1(log) MATH1(log2) MATH1(log10) MATH1(log1p)
MATH1(sin) MATH1(cos) MATH1(tan) MATH1(asin) MATH1(acos) MATH1(atan)
MATH1(sinh) MATH1(cosh) MATH1(tanh) MATH1(asinh) MATH1(acosh) MATH1(atanh)
MATH1(erf) MATH1(erfc) MATH1(lgamma) MATH1(tgamma)
MATH2(fmax) MATH2(copysign) MATH2(fmod) MATH2(pow) MATH2(hypot) MATH2(atan2)
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(ll x) { return __builtin_bit_cast(double, x); }
inline ll __double_as_longlong(double x) { return __builtin_bit_cast(ll, x); }

// These saturate, as the hardware's conversions do.
#define TRUNCATE(name, T, low, high) \
  inline T __double2##name##_rz(double x) { return x != x ? 0 : x <= low ? low : x >= high ? high : (T)x; } \
  inline T __float2##name##_rz(float x) { return __double2##name##_rz(x); }
TRUNCATE(int, int, -__INT_MAX__ - 1, __INT_MAX__)
TRUNCATE(uint, unsigned, 0u, ~0u)
TRUNCATE(ll, ll, -__LONG_LONG_MAX__ - 1, __LONG_LONG_MAX__)
TRUNCATE(ull, ull, 0ull, ~0ull)

inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(ll x) { return x ? __builtin_clzll(x) : 64; }
inline int __popcll(ull x) { int n = 0; for (; x; x &= x - 1) n++; return n; }
inline int __popc(unsigned x) { return __popcll(x); }
inline int __mulhi(int a, int b) { return (ll)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (ull)a * b >> 32; }
inline ll __mul64hi(ll a, ll b) { return (__int128)a * b >> 64; }
inline ull __umul64hi(ull a, ull b) { return (unsigned __int128)a * b >> 64; }

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

template <class T, class Change> T update(T *place, Change change) {
  T old, next;
  __atomic_load(place, &old, __ATOMIC_RELAXED);
  do next = change(old);
  while (!__atomic_compare_exchange(place, &old, &next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return old;
}
#define ATOMIC(name, next) \
  template <class T> T atomic##name(T *place, T x) { return update(place, [=](T old) -> T { return next; }); }
ATOMIC(Add, old + x) ATOMIC(And, old & x) ATOMIC(Or, old | x) ATOMIC(Xor, old ^ x) ATOMIC(Exch, x)
ATOMIC(Min, x < old ? x : old) ATOMIC(Max, x > old ? x : old)
template <class T> T atomicCAS(T *place, T expected, T x) { return __sync_val_compare_and_swap(place, expected, x); }

// The hardware's f32 atomicAdd flushes subnormals.
inline float flushed(float x) { return fabsf(x) < __FLT_MIN__ ? copysignf(0, x) : x; }
inline float atomicAdd(float *place, float x) {
  return update(place, [=](float old) { return flushed(flushed(old) + flushed(x)); });
}

struct Thread { Dim threadIdx, blockIdx, blockDim, gridDim; const Blocks *blocks; };

template <class T> constexpr int is_pointer = 0;
template <class T> constexpr int is_pointer<T *> = 1;

template <class Method> struct Signature;
template <class K, class... Parameters> struct Signature<void (K::*)(Parameters...)> {
  static constexpr int count = sizeof...(Parameters);
  static constexpr int layout[] = {sizeof(Parameters)..., alignof(Parameters)..., is_pointer<Parameters>...};

  // Blocks run from last to first, so that nothing comes to rely on their order.
  template <auto method, size_t... k>
  static void run(char **arguments, Dim grid, Dim block, unsigned worker, unsigned workers, const Blocks *blocks) {
    [=](Parameters... values) {
      for (unsigned row = grid.y; row--;)
        for (unsigned column = grid.x; column--;) {
          auto thread = [&](unsigned x, unsigned y) {
            (K{{{x, y, 0}, {column, row, 0}, block, grid, blocks}}.*method)(values...);
          };
          auto numbered = [&](unsigned n) { thread(n % block.x, n / block.x); };
          if (!blocks)
            for (unsigned y = 0; y < block.y; y++)
              for (unsigned x = (worker + y) % workers; x < block.x; x += workers) thread(x, y);
          else if ((row + column) % workers == worker)
            blocks->run(block.x * block.y, [](void *f, unsigned n) { (*(decltype(numbered) *)f)(n); }, &numbered);
        }
    }(*(Parameters *)arguments[k]...);
  }
};

#define EXPORT(entry, ...) \
  typedef Signature<decltype(&Kernel::entry)> Entry; \
  template <int count> constexpr auto runner = &Entry::run<&Kernel::entry, __integer_pack((size_t)count)...>; \
  extern "C" const HostKernel host_kernel = {Entry::count, Entry::layout, __VA_ARGS__, runner<Entry::count>};
