// A module's instructions as a trace sees them, and smaller modules that run only some of them.
#ifndef DOTPTX_EMULATOR_TRACE_LISTING_H
#define DOTPTX_EMULATOR_TRACE_LISTING_H

#include "Emulator/Machine/machine.h"
#include "Emulator/trace.h"

// ---- listing.c

typedef VEC(uint32_t) Places; // Of instructions.

typedef struct {
  const EmuModule *module;
  const Instr *code;
  EmuOp *ops;
  uint32_t count;
  const Constant **constants; // For each register; NULL if it is none.
  Places *writers;            // For each register.
  uint32_t *depths; // For each instruction: its segment's place in an order in which only loops jump back.
} Listing;

Listing trace_list(Arena *arena, const EmuModule *module);

static inline bool starts_segment(const Listing *listing, uint32_t pc) {
  return !pc || listing->ops[pc - 1].segment_end == pc;
}

// ---- slice.c

// The instructions that must really run, and the registers whose values must be right.
typedef struct {
  Arena *arena;
  const Listing *listing;
  bool *runs, *needs;
  VEC(Reg) unexplained;
  bool has_local_stores, has_strong_writes;
} Slice;

// What strong reads find is either what the block may have written, or what the launch began with.
typedef enum { WITH_STRONG_WRITES, WITHOUT_STRONG_WRITES } StrongWrites;
Slice slice_of_branches(Arena *arena, const Listing *listing, StrongWrites writes);
// Each of these also adds all that it depends on.
void slice_add(Slice *slice, uint32_t pc);
void slice_add_register(Slice *slice, Reg reg);
static inline bool is_taken_as_zeros(EmuOpKind kind) {
  return kind == EMU_OP_MMA || kind == EMU_OP_WGMMA || kind == EMU_OP_TENSOR_ACCESS;
}
void give_zeros(Warp *warp, const Instr *in); // The executor for those.
bool may_read_shared(const Listing *listing, uint32_t pc);

// ---- excerpt.c

// A module that is being put together from another's instructions and a caller's own.
typedef struct {
  EmuModule module;
  Launch launch;
  void *user;
  Arena *arena;
  const Listing *listing;
  Places origins;   // For each new instruction, the old one that it stands for.
  uint32_t *places; // For each old segment, where it starts now.
  Reg *registers;   // For each old register, its new number, or zero.
  Places jumps;
} Excerpt;

Excerpt *excerpt_new(Arena *arena, const Listing *listing, void *user);
void excerpt_start_segment(Excerpt *excerpt, uint32_t pc, Execute *on_entry);
void excerpt_copy(Excerpt *excerpt, uint32_t pc);
// The same operands with another executor. It gets the first `sources` of the sources.
Instr *excerpt_stand_in(Excerpt *excerpt, uint32_t pc, Execute *execute, uint32_t sources);
void excerpt_give_results(Excerpt *excerpt, uint32_t pc, Execute *execute); // It gets the destinations too.
void excerpt_finish(Excerpt *excerpt, const Launch *launch);

static inline const Excerpt *excerpt_of(const Warp *warp) {
  return (const Excerpt *)warp->cluster->launch->module;
}
static inline uint32_t origin_of(const Warp *warp) {
  const Excerpt *excerpt = excerpt_of(warp);
  return excerpt->origins.at[warp->in - excerpt->module.code.at];
}

#endif
