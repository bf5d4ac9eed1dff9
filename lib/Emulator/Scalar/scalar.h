// The instructions that work on each thread's own values, and what others need of them.
#ifndef DOTPTX_EMULATOR_SCALAR_SCALAR_H
#define DOTPTX_EMULATOR_SCALAR_SCALAR_H

#include "Emulator/Sync/sync.h"

extern const Opcode ptx_integer_opcodes[], ptx_bit_opcodes[], ptx_float_opcodes[], ptx_compare_opcodes[],
    ptx_convert_opcodes[], ptx_move_opcodes[], ptx_control_opcodes[], ptx_call_opcodes[], ptx_warp_opcodes[],
    ptx_memory_opcodes[], ptx_atomic_opcodes[];

// ---- atomics.c

typedef enum {
  ATOMIC_ADD,
  ATOMIC_MIN,
  ATOMIC_MAX,
  ATOMIC_INC,
  ATOMIC_DEC,
  ATOMIC_AND,
  ATOMIC_OR,
  ATOMIC_XOR,
  ATOMIC_EXCH,
  ATOMIC_CAS
} AtomicOp;
#define REDUCTIONS "add min max inc dec and or xor"

bool emu_can_reduce(AtomicOp op, const Type *type);
// Both work on one element. The second returns whether memory has changed.
uint64_t emu_combine(AtomicOp op, const Type *type, uint64_t old, uint64_t operand);
bool emu_reduce(AtomicOp op, const Type *type, Space space, uint8_t *memory, uint64_t operand);

// ---- load_store.c

// Locates and counts each active lane's Instr.count bytes. Returns false after a fault.
bool emu_locate_lanes(Warp *warp, const Instr *in, bool writes, Place places[LANES]);

// Checks those of the active lanes' accesses that are to global memory, and returns the other lanes.
uint32_t emu_check_global_lanes(Warp *warp, const Place places[LANES], unsigned kind, const uint8_t *stored);

// ---- printf.c

const char *emu_read_string(Warp *warp, unsigned lane, Arena *arena, uint64_t address);
// Returns the number of arguments that the format took.
uint32_t emu_format(Warp *warp, unsigned lane, Text *text, uint64_t format_address, uint64_t arguments);

// ---- calls.c

void emu_exit_lanes(Warp *warp, uint32_t lanes);
void ptx_link_call(Loader *loader, const Call *call);
void ptx_end_function(Loader *loader, Token brace);

#endif
