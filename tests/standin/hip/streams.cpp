// Streams, events and graphs. Each stream has a thread, and a clock that only its work advances.
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "hip/runtime.h"
#include "options.h"

namespace standin {

using Graph = std::vector<Work>;

struct Stream {
  std::mutex mutex;
  std::condition_variable work_came, work_ended;
  std::deque<Work> queue;
  std::atomic<uint64_t> queued{0}, finished{0};
  int64_t clock_ns = 0;
  Graph* capture = nullptr;
  bool capture_invalid = false;

  void serve(double slowdown) {
    for (std::unique_lock lock(mutex);;) {
      work_came.wait(lock, [&] { return !queue.empty(); });
      Work work = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      if (!context_error()) clock_ns += std::llround(work() * slowdown);
      lock.lock();
      ++finished;
      work_ended.notify_all();
    }
  }

  hipError_t await(uint64_t position) {
    capture_invalid = capture;
    REQUIRE(!capture, hipErrorStreamCaptureUnsupported);
    std::unique_lock lock(mutex);
    work_ended.wait(lock, [&] { return finished >= position; });
    REQUIRE_CONTEXT();
    return hipSuccess;
  }
};

struct Event {
  bool timed;
  Stream* stream = nullptr;
  uint64_t position = 0;
  int64_t time_ns = 0;
};

enum : unsigned {
  EVENT_BLOCKING_SYNC = 1,
  EVENT_DISABLE_TIMING = 2,
  EVENT_DISABLE_SYSTEM_FENCE = 0x20000000,
  EVENT_RELEASE_TO_DEVICE = 0x40000000,
  EVENT_RELEASE_TO_SYSTEM = 0x80000000,
};

// ROCm 6.3 stalls the stream after a graph until the host has run a callback.
constexpr int64_t GRAPH_CALLBACK_NS = 20000;

static auto& streams = *new std::vector<Stream*>;

// The null stream is refused: it does not wait for a non-blocking one, so using it is a mistake.
hipError_t enqueue(Stream* stream, Work work) {
  REQUIRE_CONTEXT();
  REQUIRE(stream, hipErrorInvalidHandle);
  std::lock_guard lock(stream->mutex);
  if (stream->capture) {
    stream->capture->push_back(std::move(work));
  } else {
    stream->queue.push_back(std::move(work));
    ++stream->queued;
    stream->work_came.notify_one();
  }
  return hipSuccess;
}

hipError_t synchronize_device() {
  for (Stream* stream : streams) {
    if (hipError_t error = stream->await(stream->queued)) return error;
  }
  return hipSuccess;
}

extern "C" {

hipError_t hipStreamCreateWithFlags(Stream** stream, unsigned flags) {
  REQUIRE_CONTEXT();
  REQUIRE(flags <= 1, hipErrorInvalidValue);
  bool slow = option_lists("SLOW_DEVICE", physical_device());
  streams.push_back(*stream = new Stream);
  std::thread(&Stream::serve, *stream, slow ? std::stod(option("SLOW_FACTOR", "2")) : 1).detach();
  return hipSuccess;
}

// Not HIP's: the stand-in for aiter has its kernels in Python.
hipError_t standinEnqueue(Stream* stream, int64_t (*work)(int64_t), int64_t ticket) {
  return enqueue(stream, [=] { return work(ticket); });
}

hipError_t hipStreamSynchronize(Stream* stream) {
  REQUIRE(stream, hipErrorInvalidHandle);
  return stream->await(stream->queued);
}

hipError_t hipEventCreateWithFlags(Event** event, unsigned flags) {
  REQUIRE_CONTEXT();
  unsigned scope = flags & ~(EVENT_BLOCKING_SYNC | EVENT_DISABLE_TIMING);
  REQUIRE(!scope || scope == EVENT_DISABLE_SYSTEM_FENCE || scope == EVENT_RELEASE_TO_DEVICE ||
              scope == EVENT_RELEASE_TO_SYSTEM,
          hipErrorInvalidValue);
  *event = new Event{!(flags & EVENT_DISABLE_TIMING)};
  return hipSuccess;
}

hipError_t hipEventRecord(Event* event, Stream* stream) {
  REQUIRE(event && stream, hipErrorInvalidHandle);
  REQUIRE(!stream->capture, hipErrorStreamCaptureUnsupported);
  hipError_t error = enqueue(stream, [=] { return event->time_ns = stream->clock_ns, 0; });
  event->stream = stream;
  event->position = stream->queued;
  return error;
}

hipError_t hipEventSynchronize(Event* event) {
  REQUIRE(event, hipErrorInvalidHandle);
  return event->stream ? event->stream->await(event->position) : hipSuccess;
}

hipError_t hipEventElapsedTime(float* time_ms, Event* start, Event* stop) {
  REQUIRE_CONTEXT();
  for (Event* event : {start, stop}) {
    REQUIRE(event && event->timed && event->stream, hipErrorInvalidHandle);
    REQUIRE(event->stream->finished >= event->position, hipErrorNotReady);
  }
  *time_ms = (stop->time_ns - start->time_ns) / 1e6;
  return hipSuccess;
}

hipError_t hipStreamBeginCapture(Stream* stream, unsigned mode) {
  REQUIRE_CONTEXT();
  REQUIRE(stream, hipErrorStreamCaptureUnsupported);
  REQUIRE(mode <= 2, hipErrorInvalidValue);
  REQUIRE(!stream->capture, hipErrorIllegalState);
  stream->capture = new Graph;
  return hipSuccess;
}

hipError_t hipStreamEndCapture(Stream* stream, Graph** graph) {
  REQUIRE(stream && stream->capture, hipErrorIllegalState);
  Graph* captured = std::exchange(stream->capture, nullptr);
  REQUIRE(!std::exchange(stream->capture_invalid, false), hipErrorStreamCaptureInvalidated);
  *graph = captured;
  return hipSuccess;
}

hipError_t hipGraphInstantiateWithFlags(Graph** runnable, Graph* graph, unsigned long long) {
  REQUIRE_CONTEXT();
  REQUIRE(graph, hipErrorInvalidValue);
  *runnable = new Graph(*graph);
  return hipSuccess;
}

hipError_t hipGraphUpload(Graph* runnable, Stream* stream) {
  REQUIRE(runnable && stream, hipErrorInvalidValue);
  return hipSuccess;
}

hipError_t hipGraphLaunch(Graph* runnable, Stream* stream) {
  REQUIRE(runnable, hipErrorInvalidValue);
  for (const Work& work : *runnable) {
    if (hipError_t error = enqueue(stream, work)) return error;
  }
  return enqueue(stream, [] { return GRAPH_CALLBACK_NS; });
}

hipError_t hipGraphDestroy(Graph* graph) {
  REQUIRE(graph, hipErrorInvalidValue);
  delete graph;
  return hipSuccess;
}

hipError_t hipGraphExecDestroy(Graph* runnable) { return hipGraphDestroy(runnable); }
}

}  // namespace standin
