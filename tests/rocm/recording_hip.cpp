// A HIP runtime for the real libraries' host code. It poses as an MI210 or, with AS_MI300X set, as
// that. It runs no kernel, and records each launch as a line: the name, grid and arguments in hex.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

static const bool IS_MI300X = std::getenv("AS_MI300X");
static const int COMPUTE_UNITS = IS_MI300X ? 304 : 104, FILE_NOT_FOUND = 301;
static std::string recorded;

// hipDeviceProp_tR0600, with the fields that the libraries do not read left as padding.
struct Properties {
  char name[256], identity[32];
  size_t totalGlobalMem, sharedMemPerBlock;
  int regsPerBlock, warpSize;
  size_t memPitch;
  int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
  size_t totalConstMem;
  int major, minor;
  char alignments[20];
  int multiProcessorCount;
  char textures[220];
  int memoryClockRate, memoryBusWidth, l2CacheSize;
  char features[536], gcnArchName[256], rest[56];
};
static_assert(sizeof(Properties) == 1472);

template <class T>
static int answer(T* place, T value) {
  *place = value;
  return 0;
}

static int record(const std::string& line) {
  recorded += line + "\n";
  return 0;
}

extern "C" {

// For the tests: what has happened since the last call.
const char* take_recording() {
  static std::string taken;
  taken.swap(recorded);
  recorded.clear();
  return taken.c_str();
}

int hipExtModuleLaunchKernel(const char* name, uint32_t x, uint32_t y, uint32_t z, uint32_t block_x,
                             uint32_t block_y, uint32_t block_z, size_t lds_bytes, void*, void**,
                             void** extra) {
  std::string line = name;
  for (size_t number : {x, y, z, block_x, block_y, block_z, uint32_t(lds_bytes)}) {
    line += " " + std::to_string(number);
  }
  line += " ";
  // `extra` is a tag, the arguments' address, another tag, and the address of their size.
  for (size_t at = 0; at < *static_cast<size_t*>(extra[3]); ++at) {
    char digits[3];
    std::snprintf(digits, sizeof digits, "%02x", static_cast<uint8_t*>(extra[1])[at]);
    line += digits;
  }
  return record(line);
}

int hipLaunchKernel() { return record("built-in kernel"); }
int hipMemsetAsync() { return record("memset"); }
int hipDeviceSynchronize() { return record("wait"); }
int hipStreamSynchronize() { return record("wait"); }
int hipMemcpy() { return record("wait"); }
int hipMemset() { return record("wait"); }

int hipMalloc(void** address, size_t size_bytes) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  *address = mmap(nullptr, size_bytes + 1, PROT_READ | PROT_WRITE, flags, -1, 0);
  return record("allocation");
}
int hipHostMalloc(void** address, size_t size_bytes) { return hipMalloc(address, size_bytes); }
int hipMallocAsync(void** address, size_t size_bytes) { return hipMalloc(address, size_bytes); }

int hipGetDevicePropertiesR0600(Properties* device) {
  *device = {"MI210 that runs nothing", {}, size_t(64) << 30, 65536};
  device->warpSize = 64, device->maxThreadsPerBlock = 1024, device->major = 9;
  device->clockRate = 1700000, device->memoryClockRate = 1600000;
  device->multiProcessorCount = COMPUTE_UNITS, device->l2CacheSize = 8 << 20;
  std::strcpy(device->gcnArchName, IS_MI300X ? "gfx942:sramecc+:xnack-" : "gfx90a:sramecc+:xnack-");
  return 0;
}

// A module and a function are both just their names.
int hipModuleLoad(char** module, const char* path) {
  return access(path, R_OK) ? FILE_NOT_FOUND : answer(module, strdup(path));
}
int hipModuleLoadData(char** module) { return answer(module, strdup("")); }
int hipModuleGetFunction(char** function, char*, const char* name) {
  return answer(function, strdup(name));
}

int hipDeviceGetAttribute(int* value) { return answer(value, COMPUTE_UNITS); }
int hipGetDevice(int* device) { return answer(device, 0); }
int hipGetDeviceCount(int* count) { return answer(count, 1); }
int hipRuntimeGetVersion(int* version) { return answer(version, 60400000); }
int hipStreamIsCapturing(void*, int* status) { return answer(status, 0); }
int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return answer(blocks, 1); }
const char* hipGetErrorName() { return "error"; }
const char* hipGetErrorString() { return "error"; }
void* __hipRegisterFatBinary() { return &recorded; }

#define SUCCEEDS(name) \
  int name() { return 0; }
SUCCEEDS(__hipPopCallConfiguration)
SUCCEEDS(__hipPushCallConfiguration)
SUCCEEDS(__hipRegisterFunction)
SUCCEEDS(__hipUnregisterFatBinary)
SUCCEEDS(hipDeviceGetDefaultMemPool)
SUCCEEDS(hipEventRecord)
SUCCEEDS(hipFree)
SUCCEEDS(hipFreeAsync)
SUCCEEDS(hipGetLastError)
SUCCEEDS(hipMemcpy2D)
SUCCEEDS(hipMemcpy2DAsync)
SUCCEEDS(hipMemcpyAsync)
SUCCEEDS(hipMemPoolTrimTo)
SUCCEEDS(hipModuleUnload)
SUCCEEDS(hipPeekAtLastError)
SUCCEEDS(hipPointerGetAttributes)
SUCCEEDS(hipSetDevice)
SUCCEEDS(hipStreamQuery)
}
