// Lets g++ build the AMD branch of the kernels for the host. Blocks run one after another, and
// the threads of a kernel that has barriers are fibres.
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

namespace standin {

constexpr unsigned MOST_THREADS = 1024, STACK_BYTES = 32768;

struct Fibre {
  ucontext_t context;
  bool finished;
  char stack[STACK_BYTES];
};

static unsigned block, thread;
static unsigned long long slept_ns;
static Fibre fibres[MOST_THREADS];
static ucontext_t scheduler;
static bool on_fibres;
static void (*body)(const char*);
static const char* body_arguments;

inline void barrier() {
  if (!on_fibres) abort();  // the first thread met no barrier, so this one would wait for ever
  swapcontext(&fibres[thread].context, &scheduler);
}

// Time moves only by what a sleep lasts on a GPU, so a busy host cannot make a kernel time out.
inline void sleep(int units_of_64_cycles) {
  slept_ns += 32 * units_of_64_cycles;
  usleep(200);
}

inline void start_fibre() {
  Fibre& fibre = fibres[thread];
  fibre.finished = false;
  getcontext(&fibre.context);
  fibre.context.uc_stack = {fibre.stack, 0, STACK_BYTES};
  fibre.context.uc_link = &scheduler;
  makecontext(&fibre.context, [] { body(body_arguments), fibres[thread].finished = true; }, 0);
  swapcontext(&scheduler, &fibre.context);
}

inline void run_grid(void (*kernel)(const char*), const char* arguments, unsigned blocks,
                     unsigned threads) {
  body = kernel, body_arguments = arguments, on_fibres = true;
  for (block = 0; block < blocks; ++block) {
    for (thread = 0; thread < threads; ++thread) {
      on_fibres ? start_fibre() : body(arguments);
      if (!block && !thread) on_fibres = !fibres[0].finished;
    }
    for (bool waiting = on_fibres; waiting;) {
      for (thread = 0, waiting = false; thread < threads; ++thread) {
        if (!fibres[thread].finished) swapcontext(&scheduler, &fibres[thread].context);
        waiting |= !fibres[thread].finished;
      }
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
