// What the stand-in driver and a kernel that was built for the host know of each other.
struct Dim { unsigned x, y, z; };

struct HostKernel {
  int count;               // of parameters
  const int *layout;       // their sizes, then their alignments, then whether each is a pointer
  bool needs_threads;
  void (*run)(char **arguments, Dim grid, Dim block, unsigned worker, unsigned workers);
};
