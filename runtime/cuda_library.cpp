#include "runtime/cuda_library.h"

#include <list>
#include <mutex>

namespace raddle::runtime {

struct CudaLibrary::Code {
  CUlibrary handle = nullptr;
  std::atomic<int> graphs = 0;

  /// What only graphs hold. It is never destroyed, as a graph may end after the statics have.
  static std::list<std::unique_ptr<Code>> &unowned() {
    static auto &all = *new std::list<std::unique_ptr<Code>>;
    return all;
  }
};

CudaLibrary::CudaLibrary(const CudaDriver &driver, const std::string &image)
    : driver(driver), code(std::make_unique<Code>()) {
  RelaxedCapture relaxed(driver);
  driver.check(driver.cuLibraryLoadData(&code->handle, image.c_str(), nullptr, nullptr, 0, nullptr,
                                        nullptr, 0),
               "load the kernel's code");
}

// A graph's callback may not call the driver, so code that a graph held waits for the next of
// these.
CudaLibrary::~CudaLibrary() {
  static std::mutex mutex;
  RelaxedCapture relaxed(driver);
  std::scoped_lock lock(mutex);
  Code::unowned().push_back(std::move(code));
  Code::unowned().remove_if([&](const std::unique_ptr<Code> &each) {
    if (each->graphs > 0)
      return false;
    driver.cuLibraryUnload(each->handle);
    return true;
  });
}

CUlibrary CudaLibrary::handle() const { return code->handle; }

void CudaLibrary::lendToCapture(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture = 0;
  CUgraph graph = nullptr;
  driver.cuStreamGetCaptureInfo(stream, &status, &capture, &graph, nullptr, nullptr, nullptr);
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE || lastCapture == capture)
    return;
  constexpr const char *action = "have the graph keep the kernel's code";
  auto giveBack = [](void *lent) { --static_cast<Code *>(lent)->graphs; };
  CUuserObject loan = nullptr;
  driver.check(
      driver.cuUserObjectCreate(&loan, code.get(), giveBack, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
      action);
  ++code->graphs;
  driver.check(driver.cuGraphRetainUserObject(graph, loan, 1, CU_GRAPH_USER_OBJECT_MOVE), action);
  lastCapture = capture;
}

} // namespace raddle::runtime
