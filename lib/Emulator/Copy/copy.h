// The asynchronous copies, and tensor maps.
#ifndef DOTPTX_EMULATOR_COPY_COPY_H
#define DOTPTX_EMULATOR_COPY_COPY_H

#include "Emulator/Sync/sync.h"

extern const Opcode ptx_copy_opcodes[], ptx_copy_sync_opcodes[], ptx_bulk_opcodes[], ptx_tensor_map_opcodes[],
    ptx_tensor_map_fence_opcodes[], ptx_remote_store_opcodes[], ptx_remote_copy_opcodes[];

void ptx_decode_wait_group(Decoder *d);

#endif
