// A launch whose arguments have been checked against the kernel's parameters, ready for any device.
#ifndef DOTPTX_RUNTIME_LAUNCH_H
#define DOTPTX_RUNTIME_LAUNCH_H

#include "Cuda/launch_data.h"
#include "Emulator/emulator.h"

enum { BUFFER_ALIGNMENT = 256 };

// Host memory.
typedef struct {
  const char *name;
  void *data;
  size_t bytes;
  uint32_t misalignment;
  uint64_t address; // Chosen by the device.
  bool is_ours;     // Not the caller's.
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
  const LaunchData *data;
  bool is_on_gpu;
  size_t unread_params; // Pointers at their end that the kernel ignores, which need no argument.
  const dotptx_launch *request;
  uint32_t grid[3]; // In blocks.
  Buffer *buffers;
  size_t buffer_count;
  Slot *slots;
  size_t slot_count;
  size_t scratch_bytes; // For the whole grid. The device provides them.
} Launch;

// Fills in all that follows `request`. Returns NULL, or what is wrong with the request.
const char *launch_bind(Launch *launch);
static inline Slot *launch_scratch_slot(const Launch *launch) {
  return &launch->slots[launch->data->params.count];
}

// Returns NULL, or why the arguments are refused.
typedef const char *TensorMapEncoder(const EmuTensorMapArgs *args, uint8_t map[EMU_TENSOR_MAP_BYTES]);
// Points at the bytes of each parameter, once the buffers have addresses.
const char *launch_pack(const Launch *launch, TensorMapEncoder *encode, void ***values);

// Runs on the emulator. Returns NULL, or what is wrong with the request; faults are in the result.
const char *launch_emulate(Launch *launch, const EmuModule *module, EmuResult *result);

#endif
