// Layouts: which element of a tensor each register of each thread holds.
//
// Every dimension is a power of two, so an element's row-major index is a string of bits. In a 4x4
// tensor, bits 0 and 1 (values 1 and 2) pick the column and bits 2 and 3 (values 4 and 8) the row.
// A layout gives each bit of the register number and of the thread number a *basis*: the index bit that
// it flips. With reg = [1, 8] and thread = [2, 4], the tensor is held like this (thread:register):
//
//     0:0  0:1  1:0  1:1
//     2:0  2:1  3:0  3:1
//     0:2  0:3  1:2  1:3
//     2:2  2:3  3:2  3:3
//
// The map runs from hardware to tensor because that direction is a function: a zero basis means that
// both sides of that bit hold the same elements. Indices are flat, so a reshape changes nothing, and a
// transpose or a broadcast is a BitMap applied to each basis. Padding and sizes that are not powers of
// two cannot be expressed.
#ifndef DOTPTX_LAYOUT_LAYOUT_H
#define DOTPTX_LAYOUT_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_BITS = 32, LANE_BITS = 5 };

// A map that is linear over GF(2): the image of a number is the XOR of the images of its bits.
typedef struct {
  int bits;
  uint32_t image[MAX_BITS];
} BitMap;

// In a tensor's layout each basis is one bit or zero. The first LANE_BITS thread bits are the lane.
typedef struct {
  BitMap reg, thread;
} Layout;

// Row-major, as the logarithm of each dimension. A scalar has rank 0.
typedef struct {
  int rank;
  int bits[MAX_BITS];
} Shape;

static inline int log2_of(int64_t power) { return __builtin_ctzll((uint64_t)power); }
static inline uint32_t highest_bit(uint32_t mask) { return 1U << (31 - __builtin_clz(mask)); }
static inline int power_at_least(int number) {
  return number > 1 ? 2 * (int)highest_bit((uint32_t)number - 1) : 1;
}
static inline int min_int(int a, int b) { return a < b ? a : b; }
static inline int max_int(int a, int b) { return a > b ? a : b; }
static inline int round_down(int number, int multiple) { return number / multiple * multiple; }
static inline int round_up(int number, int multiple) { return round_down(number + multiple - 1, multiple); }
static inline uint32_t low_mask(int bits) { return bits >= 32 ? ~0U : bits > 0 ? (1U << bits) - 1 : 0; }

int shape_bits(const Shape *shape);
int shape_first_bit(const Shape *shape, int dim); // The index bit at which a dimension starts.
uint32_t shape_dim_mask(const Shape *shape, int dim);

uint32_t bitmap_apply(const BitMap *map, uint32_t input);
BitMap bitmap_identity(int bits);
BitMap bitmap_compose(const BitMap *outer, const BitMap *inner);
BitMap bitmap_invert(const BitMap *map, int bits); // Of a map between single bits; lost bits map to zero.
BitMap bitmap_without(int bits, uint32_t dropped); // Removes index bits, and closes the gaps.
// From an index of the transposed tensor to the source's. Dimension i of the former is order[i].
BitMap bitmap_transpose(const Shape *source, const int *order);
void bitmap_push(BitMap *map, uint32_t image);
void bitmap_push_bits(BitMap *map, uint32_t mask); // Each set bit in turn, from the lowest.
void bitmap_move(BitMap *map, int from, int to);
void bitmap_remove(BitMap *map, int bit);
int bitmap_find(const BitMap *map, uint32_t image); // The first input bit with that image, or -1.
uint32_t bitmap_span(const BitMap *map);            // Every bit that some image has.
uint32_t bitmap_idle(const BitMap *map);            // The input bits that map to zero.
bool bitmap_equal(const BitMap *a, const BitMap *b);

static inline int layout_registers(const Layout *layout) { return 1 << layout->reg.bits; }
bool layout_equal(const Layout *a, const Layout *b);
Layout layout_map(const Layout *layout, const BitMap *map); // Keeps registers that become duplicates.
Layout layout_compact(const Layout *layout);                // Drops them.
Layout layout_replicated(int thread_bits);                  // Of a scalar.
// `order` lists every index bit, the closest in memory first. A thread gets the first `vector_bits`, and a
// row of lanes the next `row_bits`. Further bits in `run` go to registers if the threads can spare them.
Layout layout_blocked(const BitMap *order, int vector_bits, int row_bits, uint32_t run, int thread_bits);

typedef enum {
  MOVE_RENAME,  // Each thread already has what it needs.
  MOVE_SHUFFLE, // Each warp has, and a few shuffles fetch it.
  MOVE_SHARED,
} MoveKind;

MoveKind layout_move_kind(const Layout *from, const Layout *to);
// The index bits that select a register in `from` but a thread in `to`.
uint32_t layout_bits_leaving_registers(const Layout *from, const Layout *to);

#endif
