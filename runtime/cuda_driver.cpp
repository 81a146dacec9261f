#include "runtime/cuda_driver.h"

#include "runtime/error.h"

#include <fmt/format.h>

#include <dlfcn.h>

namespace raddle::runtime {
namespace {

/// The first driver that reads PTX 9.0, and the cubins of CUDA 13.
constexpr int leastVersion = 13000;
constexpr int leastRelease = 580;

std::string spell(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::string explain(const CudaDriver &driver, CUresult result) {
  const char *name = nullptr;
  const char *text = nullptr;
  if (driver.cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      driver.cuGetErrorString(result, &text) != CUDA_SUCCESS)
    return fmt::format("CUDA error {}", static_cast<int>(result));
  return fmt::format("{} ({})", text, name);
}

CudaDriver open() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error(RADDLE_UNAVAILABLE,
                fmt::format("there is no NVIDIA driver ({}); install one, or use the simulator",
                            dlerror()));
  CudaDriver driver;
  const char *missing = nullptr;
  auto resolve = [&]<typename Function>(const char *symbol, Function &function) {
    function = reinterpret_cast<Function>(dlsym(library, symbol));
    missing = function ? missing : symbol;
  };
#define RADDLE_QUOTE(name) #name
#define RADDLE_RESOLVE(name) resolve(RADDLE_QUOTE(name), driver.name);
  RADDLE_DRIVER_FUNCTIONS(RADDLE_RESOLVE)
#undef RADDLE_RESOLVE
#undef RADDLE_QUOTE
  if (missing && driver.cuDriverGetVersion)
    driver.checkVersion();
  if (missing)
    throw Error(RADDLE_UNAVAILABLE,
                fmt::format("the NVIDIA driver lacks {}; install one for CUDA {} or later", missing,
                            spell(leastVersion)));
  if (CUresult result = driver.cuInit(0); result != CUDA_SUCCESS)
    throw Error(RADDLE_UNAVAILABLE, "cannot start the NVIDIA driver: " + explain(driver, result));
  return driver;
}

} // namespace

const CudaDriver &CudaDriver::get() {
  static const CudaDriver driver = open();
  return driver;
}

void CudaDriver::checkVersion() const {
  int version = 0;
  if (cuDriverGetVersion(&version) == CUDA_SUCCESS && version < leastVersion)
    throw Error(RADDLE_UNAVAILABLE,
                fmt::format("the NVIDIA driver is for CUDA {}, and Raddle's code needs {} or "
                            "later; install driver {} or later, or NVIDIA's cuda-compat package",
                            spell(version), spell(leastVersion), leastRelease));
}

void CudaDriver::check(CUresult result, std::string_view action) const {
  if (result != CUDA_SUCCESS)
    throw Error(result == CUDA_ERROR_OUT_OF_MEMORY ? RADDLE_OUT_OF_MEMORY : RADDLE_DEVICE_ERROR,
                fmt::format("cannot {}: {}", action, explain(*this, result)));
}

} // namespace raddle::runtime
