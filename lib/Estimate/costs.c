// What each PTX instruction asks of an SM, as the machine instructions that ptxas makes of it.
#include "Estimate/estimate.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
  ALU_LANES = 64, // Of an SM, as are the next two.
  INTEGER_FMA_LANES = 64,
  SPECIAL_LANES = 16,
  PIPE_LATENCY = 5,
  SPECIAL_LATENCY = 20,
  BRANCH_CYCLES = 10,
  FENCE_CYCLES = 40,               // For the warp's accesses to shared memory to be over.
  MMA_K_BITS = 256,                // Of a wgmma, and of each step of a tcgen05.mma, along K.
  TENSOR_READ_BYTES_A_CYCLE = 466, // Of tensor memory, from TileSight.
  TENSOR_WRITE_BYTES_A_CYCLE = 1024,
  TENSOR_MEMORY_LATENCY = 40,
  SPILL_BYTES_AN_ACCESS = 6, // ptxas spills single registers and pairs.
};

// Machine instructions by their unit. `wide` ones take an FMA unit for twice as long as one on f32 does.
typedef struct {
  const char *words;
  float alu, f32, wide, f64, special, plain;
  float operations; // In each lane.
} Recipe;

// The first row that matches decides; whatever matches none is one instruction of the ALU. Integer additions
// and left shifts go to whichever of two units is free.
// clang-format off
static const Recipe recipes[] = {
    {"cvta", .alu = 0},
    {"cvt.f64", .f64 = 2},
    {"cvt.f16x2.f32", .alu = 1}, {"cvt.bf16x2.f32", .alu = 1},
    {"cvt.e4m3x2", .alu = 1}, {"cvt.e5m2x2", .alu = 1}, {"cvt.e2m1x2", .alu = 1}, {"cvt.tf32", .alu = 2},
    {"cvt.rn.f16.f32", .alu = 0.5F}, {"cvt.rn.bf16.f32", .alu = 0.5F}, // They are done in pairs.
    {"cvt.f32.f16", .wide = 1}, {"cvt.f32.bf16", .alu = 1},
    {"cvt.f32", .special = 1}, {"cvt.f16", .special = 1}, {"cvt.bf16", .special = 1},
    {"cvt", .alu = 0.5F},
    {"fma.f64", .f64 = 1, .operations = 2}, {"add.f64", .f64 = 1, .operations = 1},
    {"sub.f64", .f64 = 1, .operations = 1}, {"mul.f64", .f64 = 1, .operations = 1}, {"setp.f64", .f64 = 1},
    {"div.f64", .f64 = 9, .special = 1, .alu = 3, .operations = 1},
    {"rcp.f64", .f64 = 5, .special = 1, .alu = 3, .operations = 1},
    {"sqrt.f64", .f64 = 8, .special = 1, .alu = 3, .operations = 1},
    {"fma.f32", .f32 = 1, .operations = 2}, {"mad.f32", .f32 = 1, .operations = 2},
    {"add.f32", .f32 = 1, .operations = 1}, {"sub.f32", .f32 = 1, .operations = 1},
    {"mul.f32", .f32 = 1, .operations = 1},
    {"neg.f32", .alu = 0}, {"abs.f32", .alu = 0}, // They become modifiers of what uses them.
    {"fma.f16x2", .wide = 1, .operations = 4}, {"fma.bf16x2", .wide = 1, .operations = 4},
    {"fma.f32x2", .wide = 1, .operations = 4}, {"fma", .wide = 1, .operations = 2},
    {"add.f16x2", .wide = 1, .operations = 2}, {"add.bf16x2", .wide = 1, .operations = 2},
    {"add.f32x2", .wide = 1, .operations = 2}, {"add.f16", .wide = 1, .operations = 1},
    {"sub.f16x2", .wide = 1, .operations = 2}, {"sub.bf16x2", .wide = 1, .operations = 2},
    {"sub.f32x2", .wide = 1, .operations = 2}, {"sub.f16", .wide = 1, .operations = 1},
    {"mul.f16x2", .wide = 1, .operations = 2}, {"mul.bf16x2", .wide = 1, .operations = 2},
    {"mul.f32x2", .wide = 1, .operations = 2}, {"mul.f16", .wide = 1, .operations = 1},
    {"div.full.f32", .special = 1, .f32 = 3, .alu = 1, .operations = 1},
    {"div.approx.f32", .special = 1, .f32 = 2, .operations = 1},
    {"div.f32", .special = 1, .f32 = 5, .alu = 1, .plain = 2, .operations = 1},
    {"ex2.ftz", .special = 1, .operations = 1},
    {"ex2.f32", .special = 1, .f32 = 2, .alu = 1, .operations = 1}, // It scales what would be subnormal.
    {"ex2", .special = 2, .operations = 2},
    {"lg2.ftz", .special = 1, .operations = 1}, {"lg2", .special = 1, .f32 = 2, .alu = 1, .operations = 1},
    {"rcp.approx", .special = 1, .operations = 1}, {"sqrt.approx", .special = 1, .operations = 1},
    {"rsqrt", .special = 1, .operations = 1}, {"tanh", .special = 1, .operations = 1},
    {"sin", .special = 1, .f32 = 1, .operations = 1}, {"cos", .special = 1, .f32 = 1, .operations = 1},
    {"rcp", .special = 1, .f32 = 3, .alu = 3, .plain = 1, .operations = 1},
    {"sqrt", .special = 1, .f32 = 4, .alu = 2, .plain = 1, .operations = 1},
    {"div.s64", .special = 3, .wide = 25, .alu = 40}, {"div.u64", .special = 3, .wide = 25, .alu = 30},
    {"rem.s64", .special = 3, .wide = 25, .alu = 40}, {"rem.u64", .special = 3, .wide = 25, .alu = 30},
    {"div", .special = 3, .wide = 5, .alu = 12}, {"rem", .special = 3, .wide = 5, .alu = 12},
    {"mul.s64", .wide = 3}, {"mul.u64", .wide = 3}, {"mad.s64", .wide = 3}, {"mad.u64", .wide = 3},
    {"mul", .wide = 1}, {"mad", .wide = 1},
    {"add.s64", .alu = 1, .wide = 1}, {"add.u64", .alu = 1, .wide = 1}, {"sub.s64", .alu = 1, .wide = 1},
    {"shl.b64", .alu = 1, .wide = 1}, {"shr.u64", .alu = 2}, {"shr.s64", .alu = 2},
    {"selp.b64", .alu = 2}, {"setp.s64", .alu = 2}, {"setp.u64", .alu = 2},
    {"add", .alu = 0.5F, .wide = 0.5F}, {"sub", .alu = 0.5F, .wide = 0.5F}, {"shl", .alu = 0.5F, .wide = 0.5F},
    {"and.pred", .alu = 0.5F}, {"or.pred", .alu = 0.5F}, {"not.pred", .alu = 0}, // Comparisons take them in.
    {"popc", .special = 1}, {"clz", .special = 1}, {"brev", .special = 1}, {"bfind", .special = 1},
};
// clang-format on

static Cost cost_of_recipe(const Core *core, const Recipe *recipe) {
  const double warp = WARP_LANES * PARTITIONS; // A unit's lanes are shared out among the partitions.
  float count = recipe->alu + recipe->f32 + recipe->wide + recipe->f64 + recipe->special + recipe->plain;
  return (Cost){.cycles = {[UNIT_ISSUE] = count,
                           [UNIT_ALU] = (float)(recipe->alu * warp / ALU_LANES),
                           [UNIT_FMA] = (float)(recipe->f32 * warp / core->f32_lanes +
                                                recipe->wide * warp / INTEGER_FMA_LANES),
                           [UNIT_F64] = (float)(recipe->f64 * warp / core->f64_lanes),
                           [UNIT_SPECIAL] = (float)(recipe->special * warp / SPECIAL_LANES)},
                // About half of a sequence is one chain.
                .latency = (count > 1 ? count / 2 : ceilf(count)) * PIPE_LATENCY +
                           (recipe->special > 0 ? SPECIAL_LATENCY : 0),
                .operations = recipe->operations * WARP_LANES};
}

static Cost cost_of_arithmetic(const Core *core, const EmuOp *op) {
  for (const Recipe *recipe = recipes; recipe < recipes + COUNT_OF(recipes); recipe++)
    if (*op->opcode == *recipe->words && emu_opcode_is(op->opcode, recipe->words))
      return cost_of_recipe(core, recipe);
  return cost_of_recipe(core, &(Recipe){.alu = 1});
}

// ---- Tensor cores.

typedef struct {
  double rate; // Products a cycle on the SM.
  unsigned bits;
} Operands;

static Operands operands_of(const TensorRates *rates, const char *opcode) {
  const struct {
    const char *word;
    Operands operands;
  } kinds[] = {{"mxf4", {rates->fp4, 4}},  {"mxf8", {rates->scaled_fp8, 8}}, {"f8f6f4", {rates->fp8, 8}},
               {".e4m3", {rates->fp8, 8}}, {".e5m2", {rates->fp8, 8}},       {"tf32", {rates->tf32, 32}},
               {".f64", {rates->f64, 64}}, {"kind::i8", {rates->int8, 8}},   {".s32", {rates->int8, 8}},
               {"f32", {rates->f16, 16}},  {"kind::f16", {rates->f16, 16}}};
  for (size_t i = 0; i < COUNT_OF(kinds); i++)
    if (strstr(opcode, kinds[i].word)) // ptxas widens what a chip has no tensor cores for.
      return (Operands){kinds[i].operands.rate > 0 ? kinds[i].operands.rate : rates->f16,
                        kinds[i].operands.bits};
  return (Operands){rates->f16_into_f16, 16};
}

typedef struct {
  unsigned m, n, k;
} Shape;

// From a modifier such as .m16n8k16, which the emulator has checked.
static Shape shape_of(const char *opcode) {
  char *at = strstr(opcode, ".m");
  while (!isdigit((unsigned char)at[2]))
    at = strstr(at + 1, ".m");
  Shape shape;
  shape.m = (unsigned)strtoul(at + 2, &at, 10);
  shape.n = (unsigned)strtoul(at + 1, &at, 10);
  shape.k = (unsigned)strtoul(at + 1, &at, 10);
  return shape;
}

static Cost cost_of_warp_mma(const Core *core, const EmuOp *op) {
  Shape shape = shape_of(op->opcode);
  Operands operands = operands_of(&core->tensor, op->opcode);
  bool is_four_products = shape.m == 8 && shape.k == 4 && operands.bits == 16; // Volta's.
  double products = (double)shape.m * shape.n * shape.k * (is_four_products ? 4 : 1);
  double rate = operands.rate * (operands.bits == 64 ? 1 : core->warp_mma_share);
  float cycles = (float)(products * PARTITIONS / rate);
  return (Cost){.cycles = {[UNIT_ISSUE] = is_four_products ? 4 : 1, [UNIT_TENSOR] = cycles},
                .latency = fmaxf((float)core->mma_latency, cycles),
                .operations = 2 * products};
}

// Each warp is charged a quarter. The four read B together.
static Cost cost_of_wgmma(const Core *core, const EmuOp *op) {
  Shape shape = shape_of(op->opcode);
  double products = (double)shape.m * shape.n * shape.k, rows = shape.n + (op->reads_shared_a ? shape.m : 0);
  return (Cost){.cycles = {[UNIT_ISSUE] = 1},
                .operations = 2 * products / PARTITIONS,
                .later_tensor = (float)(products / operands_of(&core->tensor, op->opcode).rate),
                .later_shared = (float)(rows * MMA_K_BITS / 8 / core->shared_bytes_a_cycle / PARTITIONS)};
}

// Each SM of a pair has half of the rows of A and of B. Fewer than 128 rows leave tensor cores idle, except
// in a pair, which spreads N over them.
static Cost cost_of_tensor_mma(const Core *core, const EmuOp *op) {
  enum { FULL_ROWS = 128 };
  Operands operands = operands_of(&core->tensor, op->opcode);
  double blocks = strstr(op->opcode, "cta_group::2") ? 2 : 1, k = (double)MMA_K_BITS / operands.bits;
  double rows = blocks > 1 ? op->m / blocks : FULL_ROWS;
  double read_rows = (op->n + (op->reads_shared_a ? op->m : 0)) / blocks * op->k_steps;
  return (Cost){.cycles = {[UNIT_ISSUE] = 1},
                .operations = 2.0 * op->m * op->n * k * op->k_steps,
                .later_tensor = (float)(rows * op->n * k / operands.rate),
                .later_shared = (float)(read_rows * MMA_K_BITS / 8 / core->shared_bytes_a_cycle)};
}

static Cost cost_of_tensor_copy(const Core *core, const EmuOp *op) {
  double bytes = strstr(op->opcode, "128x256b") ? 4096 : strstr(op->opcode, "128x128b") ? 2048 : 512;
  float cycles = (float)(bytes / core->shared_bytes_a_cycle);
  return (Cost){.cycles = {[UNIT_ISSUE] = 1}, .later_tensor = cycles, .later_shared = cycles};
}

static Cost cost_of_tensor_access(const EmuOp *op) {
  double bytes = (double)(op->write_count ? op->write_count : op->read_count) * WARP_LANES * sizeof(uint32_t);
  double rate = op->write_count ? TENSOR_READ_BYTES_A_CYCLE : TENSOR_WRITE_BYTES_A_CYCLE;
  float cycles = (float)(bytes * PARTITIONS / rate);
  return (Cost){.cycles = {[UNIT_ISSUE] = 1, [UNIT_TENSOR_MEMORY] = cycles},
                .latency = cycles + TENSOR_MEMORY_LATENCY};
}

// ---- Memory.

static Cost cost_of_access(const Core *core, const EmuOp *op) {
  const EmuTraffic *traffic = &op->traffic;
  if (strstr(op->opcode, ".param") || strstr(op->opcode, ".const")) // They become operands.
    return (Cost){0};
  double passes = traffic->shared_wavefronts + traffic->local_bytes / LINE_BYTES;
  // A cp.async looks its lines up on the way out, and fills shared memory on the way back.
  passes += op->kind == EMU_OP_COPY ? traffic->global_lines / 2 : traffic->global_lines;
  if (op->kind == EMU_OP_ATOMIC)
    passes *= 2;
  double cycles = passes * LINE_BYTES / core->shared_bytes_a_cycle * op->acts / op->runs;
  return (Cost){.cycles = {[UNIT_ISSUE] = 1, [UNIT_SHARED] = (float)cycles},
                .latency = (float)core->shared_latency};
}

static Cost cost_of_hint(const Card *card, const EmuOp *op) {
  bool is_fence = emu_opcode_is(op->opcode, "fence") || emu_opcode_is(op->opcode, "membar");
  bool reaches_l2 =
      strstr(op->opcode, ".gpu") || strstr(op->opcode, ".sys") || emu_opcode_is(op->opcode, "membar.gl");
  if (!is_fence)
    return (Cost){.cycles = {[UNIT_ISSUE] = 1}};
  return (Cost){.cycles = {[UNIT_ISSUE] = 2}, .stall = reaches_l2 ? (float)card->l2_latency : FENCE_CYCLES};
}

// ---- Moves, and what else ptxas does away with.

typedef struct {
  uint32_t writes, writer, value_reads; // `writer` is the last of them.
  bool is_constant;
} Register;

static Register *survey_registers(const Model *model) {
  const EmuTrace *trace = &model->trace;
  Register *registers = NEW(model->arena, Register, trace->register_count);
  for (uint32_t pc = 0; pc < trace->op_count; pc++) {
    const EmuOp *op = &trace->ops[pc];
    for (uint32_t i = 0; i < op->write_count; i++) {
      registers[op->writes[i]].writes++;
      registers[op->writes[i]].writer = pc;
    }
    for (uint32_t i = op->address_reads; i < op->read_count; i++)
      registers[op->reads[i]].value_reads++;
  }
  return registers;
}

static bool reads_only_constants(const Register *registers, const EmuOp *op) {
  for (uint32_t i = 0; i < op->read_count; i++)
    if (!registers[op->reads[i]].is_constant)
      return false;
  return true;
}

// Two halves take an instruction to join, unless they were cut from one word, or converted as a pair.
static bool joins_halves(const Model *model, const Register *registers, const EmuOp *op) {
  if (op->read_count < 2 || !emu_opcode_is(op->opcode, "mov.b32"))
    return false;
  uint32_t low = registers[op->reads[0]].writer, high = registers[op->reads[1]].writer;
  return low != high && !emu_opcode_is(model->trace.ops[low].opcode, "cvt.rn.f32");
}

static Cost cost_of_lanewise(const Model *model, Register *registers, const EmuOp *op) {
  const Core *core = model->card->core;
  Register *result = &registers[op->write_count ? op->writes[0] : 0];
  bool is_move = emu_opcode_is(op->opcode, "mov"), is_only_write = result->writes == 1;
  if (reads_only_constants(registers, op)) {
    result->is_constant = is_only_write;
    return is_only_write ? (Cost){0} : cost_of_recipe(core, &(Recipe){.f32 = 0.5F});
  }
  if (is_move && joins_halves(model, registers, op))
    return cost_of_recipe(core, &(Recipe){.alu = 1});
  bool is_offset_of_address = emu_opcode_is(op->opcode, "add") && op->read_count == 1 && !result->value_reads;
  if (is_move || (is_offset_of_address && is_only_write))
    return (Cost){.is_alias = is_only_write};
  return cost_of_arithmetic(core, op);
}

static Cost cost_of(const Model *model, Register *registers, const EmuOp *op) {
  const Core *core = model->card->core;
  switch (op->kind) {
  case EMU_OP_LANEWISE: return cost_of_lanewise(model, registers, op);
  case EMU_OP_SHUFFLE:
  case EMU_OP_COLLECTIVE:
    return (Cost){.cycles = {[UNIT_ISSUE] = 1, [UNIT_SHARED] = 1}, .latency = (float)core->shared_latency};
  case EMU_OP_LOAD:
  case EMU_OP_STORE:
  case EMU_OP_ATOMIC:
  case EMU_OP_COPY: return cost_of_access(core, op);
  case EMU_OP_MMA: return cost_of_warp_mma(core, op);
  case EMU_OP_WGMMA: return cost_of_wgmma(core, op);
  case EMU_OP_TENSOR_MMA: return cost_of_tensor_mma(core, op);
  case EMU_OP_TENSOR_COPY: return cost_of_tensor_copy(core, op);
  case EMU_OP_TENSOR_ACCESS: return cost_of_tensor_access(op);
  case EMU_OP_BULK_LOAD:
  case EMU_OP_BULK_STORE:
    return (Cost){.cycles = {[UNIT_ISSUE] = 1},
                  .later_shared = (float)(op->traffic.shared_bytes / core->shared_bytes_a_cycle)};
  case EMU_OP_BRANCH: return (Cost){.cycles = {[UNIT_ISSUE] = 1}, .stall = BRANCH_CYCLES};
  case EMU_OP_HINT: return cost_of_hint(model->card, op);
  default: return (Cost){.cycles = {[UNIT_ISSUE] = 1}, .latency = PIPE_LATENCY};
  }
}

// ptxas says how much it has spilled, but not where. So each instruction bears a share, by its registers.
static void add_spills(Model *model) {
  const EmuTrace *trace = &model->trace;
  double bytes = model->spill_store_bytes + model->spill_load_bytes, operands = 0;
  for (uint32_t pc = 0; pc < trace->op_count; pc++)
    operands +=
        model->costs[pc].cycles[UNIT_ISSUE] > 0 ? trace->ops[pc].read_count + trace->ops[pc].write_count : 0;
  for (uint32_t pc = 0; bytes > 0 && pc < trace->op_count; pc++) {
    Cost *cost = &model->costs[pc];
    if (cost->cycles[UNIT_ISSUE] <= 0)
      continue;
    cost->spill_share = (float)((trace->ops[pc].read_count + trace->ops[pc].write_count) / operands);
    cost->cycles[UNIT_ISSUE] += (float)(cost->spill_share * bytes / SPILL_BYTES_AN_ACCESS);
    cost->cycles[UNIT_SHARED] +=
        (float)(cost->spill_share * bytes * WARP_LANES / model->card->core->shared_bytes_a_cycle);
  }
}

void estimate_costs(Model *model) {
  Register *registers = survey_registers(model);
  model->costs = NEW(model->arena, Cost, model->trace.op_count);
  for (uint32_t pc = 0; pc < model->trace.op_count; pc++) {
    const EmuOp *op = &model->trace.ops[pc];
    model->costs[pc] = op->runs > 0 ? cost_of(model, registers, op) : (Cost){.cycles = {[UNIT_ISSUE] = 1}};
  }
  add_spills(model);
}
