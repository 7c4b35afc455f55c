// Lets g++ build the AMD branch of the kernels for the host. Blocks run one after another, and
// the threads of a kernel that has barriers are fibres. Between barriers, each wave runs to its end
// before the next starts, so a missing barrier shows.
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

namespace standin {

constexpr unsigned MOST_THREADS = 1024, STACK_BYTES = 32768;

struct Fibre {
  ucontext_t context;
  enum { READY, AT_BARRIER, FINISHED } state;
  unsigned instructions;
  char stack[STACK_BYTES];
};

static unsigned block, thread;
static unsigned long long slept_ns;
static Fibre fibres[MOST_THREADS];
static ucontext_t scheduler;
static bool on_fibres;
static void (*body)(const char*);
static const char* body_arguments;

inline void meet_wave() {
  if (!on_fibres) abort();  // the first thread met no other, so this one would wait for ever
  swapcontext(&fibres[thread].context, &scheduler);
}

inline void barrier() {
  fibres[thread].state = Fibre::AT_BARRIER;
  meet_wave();
}

// Time moves only by what a sleep lasts on a GPU, so a busy host cannot make a kernel time out.
inline void sleep(int units_of_64_cycles) {
  slept_ns += 32 * units_of_64_cycles;
  usleep(200);
}

inline void prepare_fibre(Fibre& fibre) {
  fibre.instructions = 0;
  fibre.state = Fibre::READY;
  getcontext(&fibre.context);
  fibre.context.uc_stack = {fibre.stack, 0, STACK_BYTES};
  fibre.context.uc_link = &scheduler;
  makecontext(&fibre.context, [] { body(body_arguments), fibres[thread].state = Fibre::FINISHED; }, 0);
}

inline void run_wave(unsigned first, unsigned end) {
  for (bool running = true; running;) {
    for (thread = first, running = false; thread < end; ++thread) {
      if (fibres[thread].state == Fibre::READY) swapcontext(&scheduler, &fibres[thread].context);
      running |= fibres[thread].state == Fibre::READY;
    }
  }
}

// Runs the first thread until it ends or meets the others, and returns whether it ended.
inline bool first_thread_is_alone() {
  on_fibres = true, thread = 0;
  prepare_fibre(fibres[0]);
  swapcontext(&scheduler, &fibres[0].context);
  return fibres[0].state == Fibre::FINISHED;
}

// Returns whether any thread met a barrier. The first `started` threads are under way already.
inline bool run_on_fibres(unsigned threads, unsigned started) {
  for (unsigned i = started; i < threads; ++i) prepare_fibre(fibres[i]);
  for (unsigned barriers = 0, waves = (threads + 63) / 64;; ++barriers) {
    for (unsigned i = 0; i < waves; ++i) {
      unsigned first = 64 * (block % 2 ? waves - 1 - i : i);  // a race may show in only one order
      run_wave(first, first + 64 < threads ? first + 64 : threads);
    }
    unsigned waiting = 0;
    for (unsigned i = 0; i < threads; ++i) {
      if (fibres[i].state == Fibre::AT_BARRIER) fibres[i].state = Fibre::READY, ++waiting;
    }
    if (!waiting) return barriers;
    if (waiting < threads) abort();
  }
}

inline void run_grid(void (*kernel)(const char*), const char* arguments, unsigned blocks,
                     unsigned threads) {
  body = kernel, body_arguments = arguments, on_fibres = true;
  for (block = 0; block < blocks; ++block) {
    if (on_fibres) {
      on_fibres = run_on_fibres(threads, 0);
    } else if (!first_thread_is_alone()) {  // the block before had no work
      on_fibres = run_on_fibres(threads, 1);
    } else {
      for (on_fibres = false, thread = 1; thread < threads; ++thread) body(arguments);
    }
  }
}

// Arguments lie at their natural alignment, as in a kernarg segment.
template <class T>
constexpr size_t place(size_t& end) {
  end = (end + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
  return end - sizeof(T);
}

template <class... Types>
constexpr size_t argument_bytes(void (*)(Types...)) {
  size_t end = 0;
  (place<Types>(end), ...);
  return end;
}

template <class... Types>
void call(void (*kernel)(Types...), const char* arguments) {
  struct InOrder {  // braces evaluate from left to right, and a call's parentheses need not
    InOrder(void (*kernel)(Types...), Types... values) { kernel(values...); }
  };
  size_t end = 0;
  InOrder{kernel, *reinterpret_cast<const Types*>(arguments + place<Types>(end))...};
}

struct Kernel {
  size_t argument_bytes;
  unsigned most_threads;
  void (*run)(const char* arguments, unsigned blocks, unsigned threads);
};

}  // namespace standin

#define STANDIN_EXPORT(most_threads, name)                                                   \
  __attribute__((visibility("default"))) standin::Kernel standin_##name = {                  \
      standin::argument_bytes(name), most_threads,                                           \
      [](const char* arguments, unsigned blocks, unsigned threads) {                         \
        auto one_thread = [](const char* arguments) { standin::call(name, arguments); };     \
        standin::run_grid(one_thread, arguments, blocks, threads);                           \
      }};

#define __AMDGCN__ 1
#define __builtin_amdgcn_workitem_id_x() standin::thread
#define __builtin_amdgcn_workgroup_id_x() standin::block
#define __builtin_amdgcn_fence(order, scope) __atomic_signal_fence(order)
#define __builtin_amdgcn_s_barrier() standin::barrier()
#define __builtin_amdgcn_s_sleep(units) standin::sleep(units)
#define __builtin_amdgcn_s_memrealtime() (standin::slept_ns / 10)
#define __atomic_fetch_max(target, value, order) (*(target) < (value) ? *(target) = (value) : 0)
asm(".macro s_icache_inv\n.endm\n.macro s_nop count\n.endm");

#include "mfma.h"
