// Compares an explanation's count of resident CTAs with the driver's.

#include "runtime/cuda_driver.h"
#include "tests/execution/harness.h"

namespace raddle::test {
namespace {

/// The first number under this key.
int numberAt(const std::string &json, const std::string &key) {
  size_t position = json.find("\"" + key + "\": ");
  return std::stoi(json.substr(json.find(':', position) + 1));
}

int driversAnswer(const Kernel &kernel, int threads, int sharedBytes) {
  const runtime::CudaDriver &driver = runtime::CudaDriver::get();
  std::string cubin = kernel.emit(RADDLE_FORMAT_CUBIN), entry = "raddle_" + kernel.name();
  CUdevice card = 0;
  CUcontext context = nullptr;
  CUlibrary library = nullptr;
  CUkernel code = nullptr;
  CUfunction function = nullptr;
  int ctas = 0;
  auto check = [&](CUresult result) { driver.check(result, "ask for the occupancy"); };
  check(driver.cuDeviceGet(&card, 0));
  check(driver.cuDevicePrimaryCtxRetain(&context, card));
  check(driver.cuCtxPushCurrent(context));
  check(driver.cuLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  check(driver.cuLibraryGetKernel(&code, library, entry.c_str()));
  check(driver.cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, sharedBytes,
                                    code, card));
  check(driver.cuKernelGetFunction(&function, code));
  check(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&ctas, function, threads, sharedBytes));
  check(driver.cuLibraryUnload(library));
  check(driver.cuCtxPopCurrent(&context));
  check(driver.cuDevicePrimaryCtxRelease(card));
  return ctas;
}

TEST(Occupancy, ResidentCtasMatchTheDriver) {
  SKIP_WITHOUT_GPU();
  Settings alone{{"cluster", "1"}}, shallow{{"cluster", "1"}, {"stages", "2"}};
  for (const Kernel &kernel :
       {libraryKernel("gemm", {}, alone),
        libraryKernel("gemm", {{"BM", "64"}, {"BN", "64"}}, shallow), libraryKernel("attention"),
        libraryKernel("rmsnorm"), libraryKernel("rmsnorm", {{"BM", "1"}, {"BN", "512"}}),
        libraryKernel("quantize")}) {
    std::string json = kernel.explain({}, {.device = &device(), .skipAlternatives = true}).json;
    EXPECT_EQ(numberAt(json, "blocks_per_sm"),
              driversAnswer(kernel, numberAt(json, "threads"), numberAt(json, "shared_bytes")))
        << kernel.name();
  }
}

} // namespace
} // namespace raddle::test
