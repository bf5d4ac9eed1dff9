// A launch whose arguments have been checked against the kernel's parameters, ready for any device.
#ifndef DOTPTX_RUNTIME_LAUNCH_H
#define DOTPTX_RUNTIME_LAUNCH_H

#include "Cuda/launch_data.h"
#include "Emulator/emulator.h"
#include "Support/object.h"

enum { BUFFER_ALIGNMENT = 256 };

// Host memory.
typedef struct {
  const char *name;
  void *data;
  size_t bytes;
  uint32_t misalignment;
  uint64_t address; // Chosen by the device.
  bool is_ours;     // Not the caller's.
  const bool *in_slice;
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
  const dotptx_launch *request;
  uint32_t grid[3];     // In blocks.
  size_t scratch_bytes; // For the whole grid. The device provides them.
  Buffer *buffers;
  size_t buffer_count;
  Slot *slots;
  size_t slot_count;
} Launch;

struct dotptx_result {
  Arena arena;
  const char *device, *profile_table, *profile_json;
};

// Fills in the buffers and the slots.
dotptx_error *launch_bind(Launch *launch);
static inline Slot *launch_scratch_slot(const Launch *launch) {
  return &launch->slots[launch->data->params.count];
}

// Returns NULL, or why the arguments are refused.
typedef const char *TensorMapEncoder(const EmuTensorMapArgs *args, uint8_t map[EMU_TENSOR_MAP_BYTES]);
// Points at the bytes of each parameter, once the buffers have addresses.
dotptx_error *launch_pack(const Launch *launch, TensorMapEncoder *encode, void ***values);

dotptx_error *launch_for_emulator(Launch *launch, const EmuModule *module, EmuLaunch *out);
// Leaves any profile in the result, which may be NULL.
dotptx_error *launch_emulate(Launch *launch, const EmuModule *module, dotptx_result *result);

#endif
