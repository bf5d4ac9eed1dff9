// A kernel that is ready to launch on one device.
#ifndef DOTPTX_RUNTIME_MODULE_H
#define DOTPTX_RUNTIME_MODULE_H

#include "Runtime/gpu.h"

struct dotptx_module {
  Arena arena;
  LaunchData data;
  size_t unread_params;      // Pointers at the end of loaded PTX that it ignores, which need no argument.
  const EmuModule *emulated; // If NULL, the module is on a GPU.
  GpuKernel gpu;
};

dotptx_error *module_emulate(dotptx_module *module, const char *ptx, const char *source_name);
dotptx_error *device_check(dotptx_device device); // Refuses a number that is no enumerator.
// Checks a request, and binds its arguments.
dotptx_error *launch_prepare(Arena *arena, const dotptx_module *module, const dotptx_launch *given,
                             Launch *launch);
// Refuses a bound launch whose arguments overlap where the code relies on them not to.
dotptx_error *module_check_apart(const dotptx_module *module, const Launch *launch);

#endif
