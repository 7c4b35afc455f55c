// What the parts of the stand-in HIP runtime share with each other and with hipBLASLt.
#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>

namespace standin {

enum hipError_t {
  hipSuccess = 0,
  hipErrorInvalidValue = 1,
  hipErrorOutOfMemory = 2,
  hipErrorNoDevice = 100,
  hipErrorInvalidDevice = 101,
  hipErrorInvalidImage = 200,
  hipErrorNoBinaryForGpu = 209,
  hipErrorInvalidHandle = 400,
  hipErrorIllegalState = 401,
  hipErrorNotFound = 500,
  hipErrorNotReady = 600,
  hipErrorIllegalAddress = 700,
  hipErrorLaunchFailure = 719,
  hipErrorStreamCaptureUnsupported = 900,
  hipErrorStreamCaptureInvalidated = 901,
};

struct Stream;
using Work = std::function<int64_t()>;  // runs on the stream's thread, and returns virtual ns

int physical_device();  // the current one, or -1 if none is visible
size_t memory_bytes();
bool is_device_memory(const void* address, size_t size_bytes);

hipError_t enqueue(Stream* stream, Work work);
hipError_t synchronize_device();

hipError_t fail(hipError_t error);  // notes it for hipGetLastError
hipError_t context_error();         // what every call returns once the context is unusable
void poison_context();
[[noreturn]] void memory_fault(const void* address);

}  // namespace standin

#define REQUIRE(condition, error) \
  if (!(condition)) return standin::fail(error)
#define REQUIRE_CONTEXT() REQUIRE(!standin::context_error(), standin::context_error())
