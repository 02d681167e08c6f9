// What the stand-in driver and a kernel that was built for the host know of each other.
struct Dim { unsigned x, y, z; };

// Runs `thread(closure, k)` for each thread of a block, one at a time from barrier to barrier.
typedef void RunBlock(unsigned threads, void (*thread)(void *closure, unsigned k), void *closure);
struct Blocks { RunBlock *run; void (*barrier)(int line); };

struct HostKernel {
  int count;               // of parameters
  const int *layout;       // their sizes, then their alignments, then whether each is a pointer
  bool needs_threads, has_barriers;
  void (*run)(char **arguments, Dim grid, Dim block, unsigned worker, unsigned workers, const Blocks *blocks);
};
