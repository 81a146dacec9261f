#include <scale.h>

#include <stdio.h>

int main(void) {
  _Alignas(16) float values[4] = {3}, ones[4] = {1};
  raddle_tensor y = {values, RADDLE_F32, 1, (int64_t[]){4}, NULL};
  raddle_tensor more = {ones, RADDLE_F32, 1, (int64_t[]){4}, NULL};
  raddle_device *device = NULL;
  if (raddle_device_open(RADDLE_DEVICE_SIMULATOR, 0, &device) || scale(device, y, NULL, NULL) ||
      scale(device, y, &more, NULL))
    return puts(raddle_last_error()), 1;
  printf("%g\n", values[0]);
}
