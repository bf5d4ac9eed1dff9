// A launch whose arguments have been checked against the kernel's parameters, ready for any device.
#ifndef DOTPTX_RUNTIME_LAUNCH_H
#define DOTPTX_RUNTIME_LAUNCH_H

#include "Emulator/emulator.h"

#include <dotptx/dotptx.h>

enum { BUFFER_ALIGNMENT = 256, SCRATCH_PARAMS = 2 };

typedef struct {
  const char *name;
  void *data;
  size_t bytes;
  uint32_t misalignment;
  uint64_t address; // Chosen by the device.
} Buffer;

// The value of one PTX parameter.
typedef struct {
  const char *name;
  uint32_t bytes;
  uint64_t value;
  const Buffer *buffer;  // If set, its address is added to the value,
  EmuTensorMapArgs *map; // and if this is set, the parameter is a tensor map of the sum.
} Slot;

typedef struct {
  Arena *arena;
  const dotptx_kernel_info *kernel;
  size_t hidden_params; // Scratch pointers that follow the kernel's parameters.
  size_t unread_params; // Pointers at their end that the kernel ignores, which need no argument.
  const dotptx_launch *request;
  uint32_t grid[3]; // In blocks.
  Buffer *buffers;
  size_t buffer_count;
  Slot *slots;
  size_t slot_count;
  void *scratch;
} Launch;

// Fills in all that follows `request`. Returns NULL, or what is wrong with the request.
const char *launch_bind(Launch *launch, const dotptx_param *params);
void launch_free(Launch *launch);

// Returns NULL, or why the arguments are refused.
typedef const char *TensorMapEncoder(const EmuTensorMapArgs *args, uint8_t map[EMU_TENSOR_MAP_BYTES]);
// Points at the bytes of each parameter, once the buffers have addresses.
const char *launch_pack(const Launch *launch, TensorMapEncoder *encode, void ***values);

// Runs on the emulator. Returns NULL, or what is wrong with the request; faults are in the result.
const char *launch_emulate(Launch *launch, const EmuModule *module, EmuResult *result);

#endif
