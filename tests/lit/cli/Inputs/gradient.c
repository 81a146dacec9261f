/* Differentiates scaled.tile through the C API. */
#include <raddle/jit.h>

#include <stdio.h>

enum { X, W, Y, DY, DX, DW, COUNT };

int main(int argc, char **argv) {
  _Alignas(16) float data[COUNT][4] = {[X] = {3}, [W] = {5}, [DY] = {2}};
  int64_t shape[] = {4};
  raddle_value arguments[COUNT];
  for (int i = 0; i < COUNT; ++i)
    arguments[i] = (raddle_value){RADDLE_VALUE_TENSOR, .tensor = {data[i], RADDLE_F32, 1, shape}};
  raddle_setting inputs = {"grad.inputs", "x,w"};
  raddle_compile_options options = {
      .size = sizeof options, .parameters = &inputs, .parameter_count = 1, .lazy = true};
  raddle_device *device = NULL;
  raddle_kernel *kernel = NULL;
  if (raddle_device_open(RADDLE_DEVICE_SIMULATOR, 0, &device) ||
      raddle_compile_file(argv[argc - 1], &options, &kernel) ||
      raddle_kernel_launch(kernel, device, arguments, COUNT, NULL))
    return puts(raddle_last_error()), 1;
  printf("y %g, dx %g, dw %g\n", data[Y][0], data[DX][0], data[DW][0]);
}
