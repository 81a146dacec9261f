#include <backward.h>
#include <both.h>

#include <stdio.h>

enum { X, W, Y, DOUBLED, DY, DDOUBLED, DX, DW, COUNT };

int main(void) {
  _Alignas(16) float data[COUNT][4] = {[X] = {3}, [W] = {5}, [DY] = {2}, [DDOUBLED] = {1}};
  int64_t shape[] = {4};
  raddle_tensor t[COUNT];
  for (int i = 0; i < COUNT; ++i)
    t[i] = (raddle_tensor){data[i], RADDLE_F32, 1, shape, NULL};
  raddle_device *device = NULL;
  if (raddle_device_open(RADDLE_DEVICE_SIMULATOR, 0, &device) ||
      both(device, t[X], t[W], t[Y], t[DOUBLED], t[DY], t[DDOUBLED], t[DX], t[DW], NULL))
    return puts(raddle_last_error()), 1;
  printf("y %g, dx %g, dw %g\n", data[Y][0], data[DX][0], data[DW][0]);
  if (backward(device, t[X], t[W], t[DY], t[DX], t[DW], NULL))
    return puts(raddle_last_error()), 1;
  printf("of y alone: dx %g\n", data[DX][0]);
}
