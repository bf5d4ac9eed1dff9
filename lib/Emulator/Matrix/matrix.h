// What the three generations of matrix instructions share: elements, fragments, and matrices in shared
// memory.
#ifndef DOTPTX_EMULATOR_MATRIX_MATRIX_H
#define DOTPTX_EMULATOR_MATRIX_MATRIX_H

#include "Emulator/Copy/swizzle.h"
#include "Emulator/Matrix/product.h"
#include "Emulator/Sync/sync.h"

extern const Opcode ptx_matrix_move_opcodes[], ptx_mma_opcodes[], ptx_wgmma_opcodes[],
    ptx_wgmma_sync_opcodes[], ptx_tensor_memory_opcodes[], ptx_tensor_sync_opcodes[],
    ptx_tcgen05_mma_opcodes[], ptx_tcgen05_copy_opcodes[];

static inline const PtxTarget *target_of(const Warp *warp) { return &warp->block->launch->module->target; }

// ---- Elements of A and B, and scales.

void emu_tabulate_elements(Arena *arena, Launch *launch);

typedef struct {
  const float *values; // NULL for tf32.
  uint64_t mask;
} Elements;

Elements emu_elements(const Warp *warp, const Type *type);

// Of the element in the low bits.
static inline float element_value(const Elements *elements, uint64_t bits) {
  bits &= elements->mask;
  return elements->values ? elements->values[bits] : as_float(bits);
}

// Where an element that is narrower than a byte sits, when each has a byte to itself.
static inline unsigned shift_in_byte(const Type *type) { return type->bits == 4 ? 2 : 0; }

// ---- Fragments of 16 rows by 8 columns, as mma.sync and each warp of wgmma hold them.

// `slot_bits` is the room that each element has in a register.
void emu_read_fragment_b(const Warp *warp, const Reg *regs, const Type *type, unsigned slot_bits, size_t k,
                         float *b);
void emu_read_fragment_a(const Warp *warp, const Reg *regs, const Type *type, unsigned slot_bits, size_t m,
                         size_t k, float *a);
void emu_read_accumulator(const Warp *warp, const Reg *regs, const Type *type, size_t m, size_t n,
                          uint32_t *d);
void emu_write_accumulator(Warp *warp, const Reg *regs, const Type *type, size_t m, size_t n,
                           const uint32_t *d);

// ---- Shared memory.

// An operand that a descriptor points to: `rows` along M or N, by `depth` along K.
typedef struct {
  Block *owner;
  uint32_t start, leading_offset, stride_offset, width_bytes;
  Swizzle swizzle;
  bool is_mn_major;
  const Type *type;
  uint32_t per_piece; // Elements in 16 bytes.
  uint32_t first_row, rows, first_k, depth;
} SharedMatrix;

void emu_refuse_descriptor(Warp *warp, unsigned lane, uint64_t descriptor, const char *problem);
// Fills in the fields that the descriptors of wgmma and tcgen05 have in common. Returns false after a fault.
bool emu_read_descriptor(Warp *warp, unsigned lane, uint64_t descriptor, uint32_t width_bytes,
                         uint32_t atom_bytes, SharedMatrix *matrix);
// The address of the 16 bytes that hold `piece` of `line`, where lines run across the major dimension.
uint32_t emu_piece_address(const SharedMatrix *matrix, uint32_t line, uint32_t piece);
void emu_access_matrix(Warp *warp, const SharedMatrix *matrix, Access access);
// Element (row, k) goes to out[row * row_step + k * k_step], times `sign`. The steps leave no gaps.
void emu_read_matrix(const Warp *warp, const SharedMatrix *matrix, float sign, float *out, size_t row_step,
                     size_t k_step);

// ---- tcgen05_mma.c

typedef struct {
  uint32_t m, n, k_steps; // Each of 32 bytes.
} ProductShape;

ProductShape emu_tcgen05_shape(const Instr *in, uint32_t descriptor);

// ---- wgmma.c

void emu_check_registers(Warp *warp, const Instr *in);

#endif
