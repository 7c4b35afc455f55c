// Which devices are visible, what they are called, and whether the context still works.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <vector>

#include "hip/runtime.h"
#include "options.h"

namespace standin {

static std::atomic<bool> poisoned;
static std::atomic<int> current_device;
static thread_local hipError_t last_error;

// The list counts within `devices`, and ends at its first entry that is not one of them.
static std::vector<int> narrowed(const std::vector<int>& devices, const char* list) {
  if (!list) return devices;
  std::vector<int> kept;
  for (char* end; *list >= '0' && *list <= '9'; list = end + (*end == ',')) {
    size_t position = std::strtoul(list, &end, 10);
    if (position >= devices.size() || (*end && *end != ',')) break;
    if (!std::count(kept.begin(), kept.end(), devices[position])) kept.push_back(devices[position]);
  }
  return kept;
}

// The variables are read once, at the first call. An empty one hides all, as in recent HIP.
static const std::vector<int>& visible_devices() {
  static const auto* devices = [] {
    std::vector<int> all(std::stoi(option("DEVICES", "1")));
    for (size_t number = 0; number < all.size(); ++number) all[number] = number;
    const char* list = std::getenv("HIP_VISIBLE_DEVICES");
    if (!list) list = std::getenv("CUDA_VISIBLE_DEVICES");
    return new std::vector<int>(narrowed(narrowed(all, std::getenv("ROCR_VISIBLE_DEVICES")), list));
  }();
  return *devices;
}

static bool is_visible(int device) { return size_t(device) < visible_devices().size(); }

int physical_device() { return is_visible(0) ? visible_devices()[current_device] : -1; }
size_t memory_bytes() { return std::stoull(option("MEMORY_MIB", "4096")) << 20; }
hipError_t fail(hipError_t error) { return last_error = error; }
void poison_context() { poisoned = true; }

hipError_t context_error() {
  return !is_visible(0) ? hipErrorNoDevice : poisoned ? hipErrorIllegalAddress : hipSuccess;
}

void memory_fault(const void* address) {
  std::fprintf(stderr, "Memory access fault by GPU node-%d (stand-in) on address %p.\n",
               physical_device() + 2, address);
  std::abort();
}

// hipDeviceProp_tR0600, with the fields that nobody reads left as padding.
struct Properties {
  char name[256], identity[32];
  size_t totalGlobalMem;
  char limits[92];
  int multiProcessorCount;
  char features[768], gcnArchName[256], rest[56];
};
static_assert(sizeof(Properties) == 1472);

extern "C" {

hipError_t hipGetLastError() {
  hipError_t error = last_error;
  last_error = hipSuccess;
  return error;
}

hipError_t hipRuntimeGetVersion(int* version) {
  *version = 70200000;
  return hipSuccess;
}

hipError_t hipGetDeviceCount(int* count) {
  *count = visible_devices().size();
  REQUIRE(*count, hipErrorNoDevice);
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  REQUIRE_CONTEXT();
  REQUIRE(is_visible(device), hipErrorInvalidDevice);
  current_device = device;
  return hipSuccess;
}

hipError_t hipGetDevicePropertiesR0600(Properties* properties, int device) {
  REQUIRE(is_visible(device), hipErrorInvalidDevice);
  std::string arch = option("ARCH", "gfx942");
  *properties = {};
  std::strcpy(properties->name, arch == "gfx942" ? "Stand-in MI300X" : "Stand-in MI355X");
  std::snprintf(properties->gcnArchName, 256, "%s:sramecc+:xnack-", arch.c_str());
  properties->totalGlobalMem = memory_bytes();
  properties->multiProcessorCount = 4;  // few, since grids grow with it and one thread runs them
  return hipSuccess;
}

// In a PCI domain that no machine has, so that it never matches a real card in sysfs.
hipError_t hipDeviceGetPCIBusId(char* text, int length, int device) {
  REQUIRE(is_visible(device), hipErrorInvalidDevice);
  REQUIRE(length > 12, hipErrorInvalidValue);
  std::snprintf(text, length, "fade:%02x:00.0", 0xa0 + visible_devices()[device]);
  return hipSuccess;
}
}

}  // namespace standin
