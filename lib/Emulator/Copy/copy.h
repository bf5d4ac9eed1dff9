// The asynchronous copies, and tensor maps.
#ifndef DOTPTX_EMULATOR_COPY_COPY_H
#define DOTPTX_EMULATOR_COPY_COPY_H

#include "Emulator/Sync/sync.h"

extern const Opcode ptx_copy_opcodes[], ptx_copy_sync_opcodes[], ptx_bulk_opcodes[], ptx_tensor_map_opcodes[],
    ptx_tensor_map_fence_opcodes[], ptx_remote_store_opcodes[], ptx_remote_copy_opcodes[];

// What the source operand of a cp.async says. Instr.count is the size of the copy.
enum { BY_SIZE, BY_PREDICATE };

INLINED uint32_t emu_copied_bytes(const Warp *warp, const Instr *in, unsigned lane) {
  uint32_t operand = (uint32_t)source(warp, in, 0)[lane];
  if (in->mode == BY_SIZE)
    return operand;
  return operand & 1 ? 0 : in->count;
}

void ptx_decode_wait_group(Decoder *d);

#endif
