// Runs the threads of a block on stacks of their own, one at a time from barrier to barrier. Their order is
// reversed at each barrier, so a missing one shows as wrong data.
#include <sys/mman.h>
#include <ucontext.h>

#include <atomic>
#include <vector>

namespace {
constexpr size_t FIBERS = 1024, STACK = 1 << 17;
constexpr int FINISHED = -1;
std::atomic<bool> barrier_was_missed;  // a real device might hang instead

struct Fibers {
  char *stacks = (char *)mmap(0, FIBERS * STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  std::vector<ucontext_t> contexts = std::vector<ucontext_t>(FIBERS);
  ucontext_t scheduler;
  void (*thread)(void *, unsigned);
  void *closure;
  unsigned running;
  int stopped_at;  // the line of a barrier
  ~Fibers() { munmap(stacks, FIBERS * STACK); }
};
thread_local Fibers *fibers;

void reach_barrier(int line) {
  fibers->stopped_at = line;
  swapcontext(&fibers->contexts[fibers->running], &fibers->scheduler);
}

void run_block(unsigned threads, void (*thread)(void *, unsigned), void *closure) {
  static thread_local Fibers own;
  fibers = &own;
  own.thread = thread;
  own.closure = closure;
  for (unsigned k = 0; k < threads; k++) {
    getcontext(&own.contexts[k]);
    own.contexts[k].uc_stack = {own.stacks + k * STACK, 0, STACK};
    makecontext(&own.contexts[k], [] { fibers->thread(fibers->closure, fibers->running); reach_barrier(FINISHED); }, 0);
  }
  for (int first = 0, backwards = 1; first != FINISHED; backwards = !backwards) {
    for (unsigned k = 0; k < threads; k++) {
      swapcontext(&own.scheduler, &own.contexts[own.running = backwards ? threads - 1 - k : k]);
      if (!k) first = own.stopped_at;
      if (own.stopped_at != first) {
        barrier_was_missed = true;
        return;
      }
    }
  }
}
}  // namespace
