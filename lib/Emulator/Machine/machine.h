// What every executor may use: lanes and registers, waits, faults and counters.
#ifndef DOTPTX_EMULATOR_MACHINE_MACHINE_H
#define DOTPTX_EMULATOR_MACHINE_MACHINE_H

#include "Emulator/Machine/state.h"
#include "Support/text.h"

// Loops that profit are compiled again for AVX2 and AVX-512, and chosen when the program starts. What they
// call shares in that only if it is inlined.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__) && __GNUC__ >= 12
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORIZED
#endif
#define INLINED static inline __attribute__((always_inline))

// ---- Lanes and registers.

#define FOR_EACH_LANE(lane, mask)                                                                            \
  for (uint32_t lane##_rest = (mask), lane = 0; lane##_rest && (lane = first_lane(lane##_rest), true);       \
       lane##_rest &= lane##_rest - 1)

static inline unsigned first_lane(uint32_t lanes) { return (unsigned)__builtin_ctz(lanes); }
static inline uint32_t lane_bit(unsigned lane) { return UINT32_C(1) << lane; }
static inline const uint64_t *source(const Warp *warp, const Instr *in, size_t index) {
  return warp->regs[in->src[index]];
}
static inline uint64_t *destination(Warp *warp, const Instr *in, size_t index) {
  return warp->regs[in->dst[index]];
}
static inline bool waived(const Warp *warp, Waiver waiver) {
  return warp->block->launch->options.waivers & waiver;
}

// Applies .sat and .relu to a floating-point result.
static inline double clamped_result(const Instr *in, double value) {
  if (in->flags & FLAG_SAT)
    return value > 1 ? 1 : value > 0 ? value : 0;
  return (in->flags & FLAG_RELU) && value <= 0 ? 0 : value;
}

static inline uint64_t address_of(const Warp *warp, const Address *address, unsigned lane) {
  uint64_t sum = warp->regs[address->base][lane] + (uint64_t)address->offset;
  return address->narrow ? (uint32_t)sum : sum;
}

uint32_t emu_true_lanes(const Warp *warp, Reg predicate, bool negated);

// In the active lanes.
INLINED void emu_write(Warp *warp, Reg reg, const uint64_t *restrict values) {
  uint64_t *row = warp->regs[reg], active = warp->active;
  if (active == ALL_LANES)
    for (unsigned lane = 0; lane < LANES; lane++)
      row[lane] = values[lane];
  else
    for (uint64_t lane = 0; lane < LANES; lane++)
      row[lane] = active >> lane & 1 ? values[lane] : row[lane];
}

// The value that every active lane has in that row, narrowed to `bits`. A difference is a fault.
uint64_t emu_uniform(Warp *warp, Reg reg, unsigned bits, const char *what);

// Defines an executor that gives each lane `expression`, in which a, b, c and d are that lane's sources, `in`
// is the instruction and `bits` the width of its type. Inactive lanes are evaluated too, so it must never
// trap.
#define LANEWISE(name, expression)                                                                           \
  VECTORIZED static void name(Warp *warp, const Instr *in) {                                                 \
    const uint64_t *as = source(warp, in, 0), *bs = source(warp, in, 1);                                     \
    const uint64_t *cs = source(warp, in, 2), *ds = source(warp, in, 3);                                     \
    const unsigned bits = in->type->bits;                                                                    \
    Row results;                                                                                             \
    for (unsigned lane = 0; lane < LANES; lane++) {                                                          \
      const uint64_t a = as[lane], b = bs[lane], c = cs[lane], d = ds[lane];                                 \
      (void)a, (void)b, (void)c, (void)d, (void)bits;                                                        \
      results[lane] = (uint64_t)(expression);                                                                \
    }                                                                                                        \
    emu_write(warp, in->dst[0], results);                                                                    \
  }

// ---- random.c

uint64_t emu_random(Cluster *cluster);

// ---- special_values.c

void emu_block_id(const Launch *launch, uint64_t cluster, uint32_t rank, uint32_t id[3]);
void emu_thread_id(const Warp *warp, unsigned lane, uint32_t id[3]);
uint64_t emu_special_value(const Warp *warp, unsigned lane, unsigned special);
void emu_set_specials(Warp *warp, bool only_clocks);

// ---- lanes.c

void emu_wait_until(Warp *warp, bool (*resumes)(Warp *warp));
void emu_jump(Warp *warp, uint32_t lanes, uint32_t target);
void emu_yield(Warp *warp);
void emu_do_nothing(Warp *warp, const Instr *in);

// ---- faults.c. The first fault ends the cluster. Both blame the warp's current instruction.

void emu_fault(Warp *warp, unsigned lane, const char *format, ...) __attribute__((format(printf, 3, 4)));
// Adds a line about another instruction to the fault that has just been raised.
void emu_note(Cluster *cluster, const Instr *in, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// " of block (x, y, z)", or nothing for the warp's own.
const char *emu_of_block(const Warp *warp, const Block *block);

static inline const char *emu_verb(bool writes) { return writes ? "writes" : "reads"; }

// ---- profile.c

static inline void emu_count(Warp *warp, EmuCounter counter, uint64_t amount) {
  if (warp->block->counts)
    warp->block->counts[warp->in - warp->block->launch->module->code.at][counter] += amount;
}
void emu_collect_lines(Arena *arena, const EmuModule *module, Counts *counts, EmuResult *result);

#endif
