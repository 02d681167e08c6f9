// A stand-in for libcuda.so.1, for tests on machines without a GPU. The real cuda-bindings call it.
//
// It is stricter than the real driver: a call without a context, a copy outside an allocation and a badly packed
// argument all fail. Work stays queued until something waits for it, so a missing wait shows as wrong data.
// Fresh memory is filled with rubbish, and ends at a page that cannot be touched.
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "fibers.h"
#include "launch.h"

// Tests read and set these through ctypes.
extern "C" {
long cudasim_version = 13000, cudasim_devices = 2, cudasim_capability = 90, cudasim_capacity = 8L << 30;
long cudasim_function_threads = 1024, cudasim_init_status = 0, cudasim_launch_status = 0;
long cudasim_allocated = 0, cudasim_allocations = 0, cudasim_modules = 0, cudasim_launches = 0;
long cudasim_pinned_bytes_copied = 0, cudasim_complaints = 0;
}

namespace {
enum Status {
  SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, INVALID_DEVICE = 101,
  INVALID_IMAGE = 200, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_FOUND = 500, LAUNCH_FAILED = 719,
};
constexpr size_t PAGE = 4096, MOST_THREADS = 1024, MOST_ROWS = 65535;

struct Context { bool retained; } contexts[8];
struct Allocation { size_t size; Context *context; };
struct Module { Context *context; void *library; const HostKernel *kernel; };
struct Event { size_t after; };
struct Stream { std::deque<std::function<void()>> queue; size_t done = 0; };

std::mutex tables;
std::map<char *, Allocation> device_memory, pinned_memory;
std::set<Module *> modules;
pid_t owner;
thread_local std::vector<Context *> current;
thread_local Stream stream;

int complain(int status, const char *call, const char *rule) {
  cudasim_complaints++;
  fprintf(stderr, "CudaSim: %s broke the rule %s\n", call, rule);
  return status;
}
#define REQUIRE(rule, status) if (!(rule)) return complain(status, __func__, #rule)
#define STARTED REQUIRE(owner == getpid(), NOT_INITIALIZED)
#define ON_DEVICE STARTED; REQUIRE(device >= 0 && device < cudasim_devices, INVALID_DEVICE)
#define IN_CONTEXT STARTED; REQUIRE(!current.empty(), INVALID_CONTEXT)
#define ON_STREAM IN_CONTEXT; REQUIRE(handle == 2, INVALID_HANDLE)  // the thread's own
#define LOCKED std::lock_guard<std::mutex> lock(tables)

bool holds(const std::map<char *, Allocation> &table, char *start, size_t size) {
  LOCKED;
  auto found = table.upper_bound(start);
  if (found == table.begin()) return false;
  --found;
  return start + size <= found->first + found->second.size && found->second.context == current.back();
}

size_t padded(size_t size, size_t step) { return (size + step - 1) / step * step; }

void finish(size_t count = -1) {
  for (; stream.done < count && !stream.queue.empty(); stream.done++) {
    stream.queue.front()();
    stream.queue.pop_front();
  }
}

void tap_nvrtc() {
  auto python = [](const char *name) { return dlsym(RTLD_DEFAULT, name); };
  int state = ((int (*)())python("PyGILState_Ensure"))();
  ((int (*)(const char *))python("PyRun_SimpleString"))(
      "__import__('runpy').run_path(r'''" NVRTC_TAP "''')['install'](r'''" FOLDER "''')");
  ((void (*)(int))python("PyGILState_Release"))(state);
}
}  // namespace

extern "C" {
int cuDriverGetVersion(int *version) { *version = cudasim_version; return SUCCESS; }

int cuInit(unsigned flags) {
  if (cudasim_init_status) return cudasim_init_status;
  static std::once_flag once;
  std::call_once(once, [] { owner = getpid(); tap_nvrtc(); });
  STARTED;
  REQUIRE(flags == 0, INVALID_VALUE);
  return SUCCESS;
}

int cuGetExportTable(const void **, const void *) { return NOT_FOUND; }  // NVRTC looks for a cache here
int cuDeviceGetCount(int *count) { STARTED; *count = cudasim_devices; return SUCCESS; }
int cuDeviceGet(int *found, int device) { ON_DEVICE; *found = device; return SUCCESS; }
int cuDeviceTotalMem(size_t *size, int device) { ON_DEVICE; *size = cudasim_capacity; return SUCCESS; }

int cuDeviceGetName(char *name, int size, int device) {
  ON_DEVICE;
  snprintf(name, size, "CudaSim %d (simulated)", device);
  return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  ON_DEVICE;
  const std::map<int, long> known = {
      {1, MOST_THREADS}, {8, 48 << 10} /* shared bytes */,
      {6, MOST_ROWS}, {16, 4} /* multiprocessors */, {39, 2048} /* threads on each */,
      {75, cudasim_capability / 10}, {76, cudasim_capability % 10},
  };
  REQUIRE(known.count(attribute), INVALID_VALUE);
  *value = known.at(attribute);
  return SUCCESS;
}

int cuDevicePrimaryCtxRetain(Context **context, int device) {
  ON_DEVICE;
  (*context = contexts + device)->retained = true;
  return SUCCESS;
}

int cuCtxPushCurrent(Context *context) {
  STARTED;
  REQUIRE(context >= contexts && context < std::end(contexts) && context->retained, INVALID_CONTEXT);
  current.push_back(context);
  return SUCCESS;
}

int cuCtxGetCurrent(Context **context) { STARTED; *context = current.empty() ? nullptr : current.back(); return SUCCESS; }
int cuCtxPopCurrent(Context **context) { IN_CONTEXT; *context = current.back(); current.pop_back(); return SUCCESS; }

int cuMemAlloc(char **pointer, size_t size) {
  IN_CONTEXT;
  REQUIRE(size > 0, INVALID_VALUE);
  LOCKED;
  if (size > size_t(cudasim_capacity) || cudasim_allocated + long(size) > cudasim_capacity) return OUT_OF_MEMORY;
  size_t span = padded(size, PAGE);
  char *pages = (char *)mmap(0, span + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return OUT_OF_MEMORY;
  mprotect(pages + span, PAGE, PROT_NONE);
  memset(pages, 0xA5, std::min<size_t>(span, 16 << 20));
  device_memory[*pointer = pages + span - padded(size, 256)] = {size, current.back()};
  cudasim_allocated += size;
  cudasim_allocations++;
  return SUCCESS;
}

int cuMemFree(char *pointer) {
  IN_CONTEXT;
  finish();
  LOCKED;
  REQUIRE(device_memory.count(pointer) && device_memory[pointer].context == current.back(), INVALID_VALUE);
  size_t size = device_memory[pointer].size;
  munmap(pointer - size_t(pointer) % PAGE, padded(size, PAGE) + PAGE);
  device_memory.erase(pointer);
  cudasim_allocated -= size;
  return SUCCESS;
}

int cuMemHostAlloc(char **pointer, size_t size, unsigned) {
  IN_CONTEXT;
  LOCKED;
  pinned_memory[*pointer = new char[size]] = {size, current.back()};
  return SUCCESS;
}

int cuMemcpyHtoDAsync(char *target, char *source, size_t size, size_t handle) {
  ON_STREAM;
  REQUIRE(holds(device_memory, target, size), INVALID_VALUE);
  if (holds(pinned_memory, source, size)) {
    cudasim_pinned_bytes_copied += size;
    stream.queue.push_back([=] { memcpy(target, source, size); });
  } else {
    stream.queue.push_back([=, copy = std::string(source, size)] { memcpy(target, copy.data(), size); });
  }
  return SUCCESS;
}

int cuMemcpyDtoHAsync(char *target, char *source, size_t size, size_t handle) {
  ON_STREAM;
  REQUIRE(holds(device_memory, source, size), INVALID_VALUE);
  if (holds(pinned_memory, target, size)) cudasim_pinned_bytes_copied += size;
  stream.queue.push_back([=] { memcpy(target, source, size); });
  return SUCCESS;
}

int cuStreamSynchronize(size_t handle) {
  ON_STREAM;
  finish();
  const bool all_threads_reach_each_barrier = !barrier_was_missed.exchange(false);
  REQUIRE(all_threads_reach_each_barrier, LAUNCH_FAILED);
  return SUCCESS;
}

int cuEventCreate(Event **event, unsigned) { IN_CONTEXT; *event = new Event{0}; return SUCCESS; }
int cuEventSynchronize(Event *event) { IN_CONTEXT; finish(event->after); return SUCCESS; }

int cuEventRecord(Event *event, size_t handle) {
  ON_STREAM;
  event->after = stream.done + stream.queue.size();
  return SUCCESS;
}

int cuModuleLoadData(Module **module, const Elf64_Ehdr *image) {
  IN_CONTEXT;
  REQUIRE(!memcmp(image->e_ident, ELFMAG, SELFMAG) && image->e_machine == EM_CUDA, INVALID_IMAGE);
  LOCKED;
  modules.insert(*module = new Module{current.back()});
  cudasim_modules++;
  return SUCCESS;
}

int cuModuleUnload(Module *module) {
  IN_CONTEXT;
  finish();
  LOCKED;
  REQUIRE(modules.erase(module), INVALID_HANDLE);
  if (module->library) dlclose(module->library);
  delete module;
  cudasim_modules--;
  return SUCCESS;
}

// A module has one kernel, so it serves as the function's handle too.
int cuModuleGetFunction(Module **function, Module *module, const char *name) {
  IN_CONTEXT;
  LOCKED;
  REQUIRE(modules.count(module), INVALID_HANDLE);
  module->library = dlopen((FOLDER "/" + std::string(name) + ".so").c_str(), RTLD_NOW);
  REQUIRE(module->library, NOT_FOUND);
  module->kernel = (const HostKernel *)dlsym(module->library, "host_kernel");
  *function = module;
  return SUCCESS;
}

int cuFuncGetAttribute(int *value, int attribute, Module *) {
  IN_CONTEXT;
  REQUIRE(attribute == 0, INVALID_VALUE);
  *value = cudasim_function_threads;
  return SUCCESS;
}

int cuLaunchKernel(Module *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared, size_t handle, void **separate, size_t *extra) {
  ON_STREAM;
  if (cudasim_launch_status) return cudasim_launch_status;
  { LOCKED; REQUIRE(modules.count(function) && function->context == current.back(), INVALID_HANDLE); }
  REQUIRE(grid_x >= 1 && grid_x < 1u << 31 && grid_y >= 1 && grid_y <= MOST_ROWS && grid_z == 1, INVALID_VALUE);
  REQUIRE(block_x && block_y && block_z == 1 && !shared, INVALID_VALUE);
  REQUIRE(long(block_x) * block_y <= cudasim_function_threads, INVALID_VALUE);
  REQUIRE(!separate && extra && extra[0] == 1 && extra[2] == 2 && extra[4] == 0, INVALID_VALUE);

  const HostKernel kernel = *function->kernel;
  const int *sizes = kernel.layout, *alignments = sizes + kernel.count, *is_pointer = alignments + kernel.count;
  std::vector<char> packed((char *)extra[1], (char *)extra[1] + *(size_t *)extra[3]);
  std::vector<size_t> offsets;
  size_t end = 0;
  for (int k = 0; k < kernel.count; k++) {
    offsets.push_back(padded(end, alignments[k]));
    end = offsets[k] + sizes[k];
    REQUIRE(end <= packed.size(), INVALID_VALUE);
    char *pointer = is_pointer[k] ? *(char **)&packed[offsets[k]] : nullptr;
    REQUIRE(!pointer || holds(device_memory, pointer, 1), INVALID_VALUE);
  }
  REQUIRE(end == packed.size() && end <= 4096, INVALID_VALUE);

  cudasim_launches++;
  stream.queue.push_back([=]() mutable {
    std::vector<char *> arguments;
    for (size_t offset : offsets) arguments.push_back(&packed[offset]);
    Dim grid = {grid_x, grid_y, 1}, block = {block_x, block_y, 1};
    unsigned workers = kernel.needs_threads ? 2 : 1;  // which share the threads of every block, or whole blocks
    static const Blocks fibers = {run_block, reach_barrier};
    const Blocks *blocks = kernel.has_barriers ? &fibers : nullptr;
    std::vector<std::thread> others;
    for (unsigned k = 1; k < workers; k++)
      others.emplace_back(kernel.run, arguments.data(), grid, block, k, workers, blocks);
    kernel.run(arguments.data(), grid, block, 0, workers, blocks);
    for (auto &each : others) each.join();
  });
  return SUCCESS;
}

int cuGetProcAddress_v2(const char *name, void **found, int, unsigned long, int *missing) {
  static void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *found = dlsym(self, name);
  if (missing) *missing = !*found;
  return SUCCESS;
}
}
